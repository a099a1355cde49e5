"""The sizes past which a sample is refused."""

from genmatch_core.errors import DataError

MOST_ROWS, MOST_COLUMNS, MOST_VALUES = 10_000_000, 1_000, 300_000_000


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a sample that is too large, before any memory is spent on it."""
    for count, most, what in (
        (n_rows, MOST_ROWS, "rows"),
        (n_columns, MOST_COLUMNS, "encoded columns"),
        (n_rows * n_columns, MOST_VALUES, "values (rows times encoded columns)"),
    ):
        if count > most:
            raise DataError(
                f"The sample has {count:,} {what}, and the limit is {most:,}. Use fewer rows or "
                "covariates, or merge the levels of categories."
            )

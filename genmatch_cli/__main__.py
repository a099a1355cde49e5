from genmatch_cli.app import app

app(prog_name="genmatch")

# Writes rows.csv and R's value for each expression in it. Run from this folder: Rscript make.R
library(haven)
# R reads text in the zone of the session, which is here that of the column.
Sys.setenv(TZ = "Europe/Berlin")
rows <- read.csv(text = "
x,y,k,flag,died,site,stage,status,admit,left,stamp
-2.5,3,1,1,TRUE,a,low,0,2020-01-01,2020-01-21,2020-01-31 23:30
0,NA,2,0,FALSE,b,high,1,2020-01-15,2020-03-01,2020-02-01 00:00
0.7,-1,10,1,NA,c,mid,2,2020-02-01,NA,2020-02-01 00:30
31,8,NA,0,TRUE,NA,NA,NA,2020-02-29,2020-03-01,NA
65,65,2,NA,FALSE,a,high,2,2019-12-31,2021-01-01,2020-07-01 00:00
7,0,1,1,TRUE,b,low,0,NA,2020-02-02,2020-06-30 23:00
NA,2,10,0,NA,c,mid,1,2020-06-01,2020-06-01,2019-01-01 12:00
40,NA,3,1,FALSE,a,mid,0,2020-02-02,2020-03-04,2020-02-02 00:00")
write.csv(rows, "rows.csv", row.names = FALSE, quote = FALSE)
rows <- transform(
  rows,
  stage = factor(stage, c("low", "mid", "high", "top"), ordered = TRUE),
  status = labelled(status, c(alive = 0, lost = 1, dead = 2)),
  admit = as.Date(admit), left = as.Date(left), stamp = as.POSIXct(stamp, tz = "Europe/Berlin")
)
expressions <- strsplit(r"(x + y * 2; x - y - 1; x / 2 / 5; -x^2; (-x)^2; 2^-k; 2^k^0.5; x**2; (x)^2; -x %% 3
x %% -3; 2 * k %% 3; 7 * k %/% 2; 1e-1 * x + .5; x^0; - - x; x > 1; x >= 0.7; 1 < x; x == y; x != y
x + 1 > y * 2; (x > 1) + (y > 1); (x > 1) - (y > 1); -(x > 1); (x > 1) * y; (x > 1) == (y > 1)
x <= 31 & flag; x >= 65 | flag; flag & x <= 31; x > 1 & y > 1; x > 1 | y > 1; x > 1 | y > 1 & flag
x > 1 & y > 1 | flag; (x > 1 | y > 1) & flag; !flag; !x > 1; !flag & x > 1; !(flag & x > 1); !!died
x * !died; !died | !flag; died & flag; died | flag; died & NA; died | NA; died + flag
died == TRUE; died != FALSE; TRUE == died; died == 1; died > 0; died == flag; x * (died == TRUE); x * died
(x <= 31) & died; ifelse(died, x, 0); ifelse(!died, x, y); ifelse(x, 1, 2); ifelse(x > 1, y, NA)
ifelse(x > 1, ifelse(y > 5, 2, 1), 0); ifelse(x > 0, log(x), 0); ifelse(flag, died, FALSE); as.numeric(died)
is.na(y); !is.na(y) & y > 2; is.na(y) | y > 2; ifelse(is.na(y), 0, y); is.na(x > y); is.na(site); is.na(left)
site == "a"; site != 'b'; "c" == site; site %in% c("a", "c"); !site %in% "a"; k %in% c(1, 10); 1 + k %in% c(2, 3)
ifelse(x > 1, site, "z") == "z"; factor(k) == 10; factor(k) == "10"; stage == "top"; stage > "low"
stage <= "mid"; "mid" < stage; as.numeric(stage); as.integer(stage) - 1
status != 0; status == 2; status > 0; 1 >= status; status %in% c(1, 2); as.numeric(status); status == k
x * (status == 2); ifelse(status == 2, x, 0); status != 0 & x <= 31
left - admit; as.numeric(left - admit) / 7; as.numeric(left) - as.numeric(admit); left - admit <= 31
left > admit; left > admit + 31; left - 31 > admit; admit >= "2020-02-01"; "2020-02-01" > admit
admit == as.Date("2020-02-29"); left - as.Date("2020-01-01"); pmin(left, as.Date("2020-02-15")) - admit
ifelse(flag, left, admit + 10) - as.numeric(admit); admit - min(admit, na.rm = TRUE); pmax(left, admit, na.rm = TRUE) == left
stamp >= "2020-02-01"; stamp < "2020-07-01"; stamp == "2020-02-01 00:30"
abs(x); sqrt(abs(y)); exp(x / 10); log(k); log(k, 2); log(k, base = 10); log10(k); log2(k); log1p(k); floor(x)
ceiling(x); trunc(x); sign(x); round(x); round(x / 3, 1); round(x, digits = -1); as.integer(x); pmin(x, y); pmax(x, y, 5)
pmin(x, y, na.rm = TRUE); x - mean(x, na.rm = TRUE); x > median(x, na.rm = TRUE); x / sd(x, na.rm = TRUE)
x / max(x, na.rm = TRUE); x > quantile(x, 0.25, na.rm = TRUE); scale(x); scale(x, scale = FALSE); I(x * y))", "; |\n")[[1]]
values <- t(sapply(expressions, function(text) as.numeric(eval(str2lang(text), rows))))
write.csv(values, "values.csv")
writeLines(c(R.version.string, paste("haven", packageVersion("haven"))), "versions.txt")

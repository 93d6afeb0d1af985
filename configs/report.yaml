out: report.html

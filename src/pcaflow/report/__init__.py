"""The HTML report, the index page and the spreadsheet."""

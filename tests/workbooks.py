"""Write workbooks in each format from a mapping of sheet names to rows."""

import zipfile
from html import escape

import openpyxl
import xlwt


def write_xlsx(path, sheets):
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def write_xls(path, sheets):
    workbook = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.add_sheet(name)
        for row_index, row in enumerate(rows):
            for column_index, value in enumerate(row):
                sheet.write(row_index, column_index, value)
    workbook.save(path)


def write_ods(path, sheets):
    def format_cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{escape(value)}</text:p></table:table-cell>'
        attributes = f'office:value-type="float" office:value="{value}"'
        return f"<table:table-cell {'' if value is None else attributes}/>"

    def format_table(name, rows):
        body = "".join(f"<table:table-row>{''.join(map(format_cell, row or [None]))}</table:table-row>" for row in rows)
        return f'<table:table table:name="{name}">{body}</table:table>'

    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"' for prefix in ("office", "table", "text")
    )
    tables = "".join(format_table(*sheet) for sheet in sheets.items())
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{body}</office:document-content>")


WRITERS = {"xlsx": write_xlsx, "xls": write_xls, "ods": write_ods}

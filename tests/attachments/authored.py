"""Documents as the usual libraries write them. Each feature carries a word that a person would see on opening it."""

import datetime
import io

import docx
import openpyxl
import pptx
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

from .samples import saved

BOX = [Inches(1)] * 4


def picture():
    return io.BytesIO(saved(Image.new("RGB", (80, 60), "red"), "PNG"))


def bytes_of(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def openpyxl_workbook():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Orders"
    sheet.append(["city", "amount", "margin", "due", "share"])
    sheet.append(["Oslo", 7, "columnhidden", datetime.date(2026, 3, 1), 0.25])
    sheet.append(["Filteredout", 9.5, None, datetime.datetime(2026, 3, 1, 14, 30), True])
    sheet.append(["two\nlines | piped", "=SUM(B2:B3)"])
    sheet["E2"].number_format = "0%"
    sheet["B2"].number_format = '"£"#,##0.00'
    sheet.auto_filter.ref = "A1:E3"
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["C"].hidden = True
    sheet["A2"].comment = Comment("Cellcomment", "Reviewer")
    sheet["A2"].hyperlink = "https://example.com/oslo"
    sheet.oddHeader.center.text = "Printheader"
    sheet.add_image(openpyxl.drawing.image.Image(picture()), "G1")
    rates = book.create_sheet("Rates")
    rates.append(["Hiddensheet", "#DIV/0!"])
    rates.sheet_state = "hidden"
    return bytes_of(book)


def xlsxwriter_workbook():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet("Sales")
        sheet.merge_range("A1:B1", "Mergedtitle")
        sheet.write_column("A2", [4, 5])
        sheet.write_formula("A4", "=A2+A3")
        sheet.write_formula("B4", "=A2*A3", value=20)
        sheet.write_number("B2", 501, book.add_format({"num_format": "00000"}))
        sheet.write_rich_string("B3", "Rich", book.add_format({"bold": True}), "string")
        sheet.insert_textbox("D1", "Textbox")
        sheet.write_comment("A2", "Cellcomment")
        for name, place in [("Charttitle", lambda c: sheet.insert_chart("D9", c)), ("Ownsheet", None)]:
            chart = book.add_chart({"type": "bar"})
            chart.add_series({"values": "=Sales!$A$2:$A$3"})
            chart.set_title({"name": name})
            (place or book.add_chartsheet().set_chart)(chart)
    return file.getvalue()


def word_document():
    document = docx.Document()
    document.add_heading("Headline")
    paragraph = document.add_paragraph("Commented passage")
    document.add_comment(paragraph.runs, "Margincomment", author="Reviewer")
    document.add_paragraph().add_run("Struckout").font.strike = True
    document.add_paragraph("Numbered", "List Number")
    cell = document.add_table(1, 2).cell(0, 0)
    cell.text = "Outercell"
    cell.add_table(1, 1).cell(0, 0).text = "Innercell"
    document.add_picture(picture())
    document.sections[0].footer.add_table(1, 1, Inches(2)).cell(0, 0).text = "Footercell"
    run = "<w:r><w:t>{}</w:t></w:r>".format
    for markup in [
        f'<w:ins w:id="1" w:author="Editor">{run("Inserted")}</w:ins>',
        '<w:del w:id="2" w:author="Editor"><w:r><w:delText>Deleted</w:delText></w:r></w:del>',
        f"<w:sdt><w:sdtContent>{run('Contentcontrol')}</w:sdtContent></w:sdt>",
        f'<w:fldSimple w:instr="DATE">{run("Fieldresult")}</w:fldSimple>',
        '<w:r><w:pict><v:shape xmlns:v="urn:schemas-microsoft-com:vml"><v:textbox><w:txbxContent>'
        f"<w:p>{run('Textbox')}</w:p></w:txbxContent></v:textbox></v:shape></w:pict></w:r>",
        "<m:oMath><m:r><m:t>Equation</m:t></m:r></m:oMath>",
    ]:
        document.element.body.insert(-1, parse_xml(f"<w:p {nsdecls('w', 'm')}>{markup}</w:p>"))
    return bytes_of(document)


def slide_deck():
    deck = pptx.Presentation()
    first, second, third = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(3))
    first.shapes.title.text = "Headline"
    first.notes_slide.notes_text_frame.text = "Speakernote"
    first.shapes.add_table(1, 1, *BOX).table.cell(0, 0).text = "Tablecell"
    first.shapes.add_group_shape().shapes.add_textbox(*BOX).text = "Grouped"
    link = first.shapes.add_textbox(*BOX).text_frame.paragraphs[0].add_run()
    link.text, link.hyperlink.address = "Linked", "https://example.com/more"
    figures = CategoryChartData()
    figures.categories = ["Northregion"]
    figures.add_series("Seriesname", [41.5])
    second.shapes.add_chart(XL_CHART_TYPE.PIE, *BOX, figures).chart.chart_title.text_frame.text = "Charttitle"
    second.shapes.add_picture(picture(), *BOX)
    points = pptx.chart.data.XyChartData()
    points.add_series("Scatter").add_data_point(3.25, 8.75)
    second.shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, *BOX, points)
    third.shapes.title.text = "Skippedslide"
    third.element.set("show", "0")
    return bytes_of(deck)

//! Reads PDFs that the tests write, through a real child process.

mod limits;
mod text;

use std::io;

use talon_domain::content::PdfFault;
use talon_pdf::PdfReader;

const FONT: &str =
    "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>";

/// A PDF of one page. Its content is object 4, its font `/F` is object 5, and `others` follow from 6 on.
struct OnePage {
    content: Vec<u8>,
    font: &'static str,
    /// More entries of the page's dictionary, of its resources, and of the trailer.
    in_page: &'static str,
    in_resources: &'static str,
    in_trailer: String,
    others: Vec<Vec<u8>>,
}

impl OnePage {
    /// The operators are run at the top of the page, in a font of 10 points.
    fn showing(operators: &str) -> Self {
        Self {
            content: stream("", format!("BT /F 10 Tf 50 700 Td {operators} ET").as_bytes()),
            font: FONT,
            in_page: "",
            in_resources: "",
            in_trailer: String::new(),
            others: Vec::new(),
        }
    }

    fn into_bytes(self) -> Vec<u8> {
        let page = format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 4 0 R \
             /Resources << /Font << /F 5 0 R >> {} >> {} >>",
            self.in_resources, self.in_page
        );
        let mut objects = vec![
            "<< /Type /Catalog /Pages 2 0 R >>".into(),
            "<< /Type /Pages /Kids [3 0 R] /Count 1 >>".into(),
            page.into_bytes(),
            self.content,
            self.font.into(),
        ];
        objects.extend(self.others);

        let size = objects.len() + 1;
        let mut pdf = b"%PDF-1.7\n".to_vec();
        let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
        for (number, object) in (1..).zip(objects) {
            table += &format!("{:010} 00000 n \n", pdf.len());
            pdf.extend([format!("{number} 0 obj\n").as_bytes(), &object, b"\nendobj\n"].concat());
        }
        let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R {} >>", self.in_trailer);
        let end = format!("{table}{trailer}\nstartxref\n{}\n%%EOF\n", pdf.len());
        [pdf, end.into_bytes()].concat()
    }
}

fn stream(entries: &str, data: &[u8]) -> Vec<u8> {
    let head = format!("<< /Length {} {entries} >>\nstream\n", data.len());
    [head.as_bytes(), data, b"\nendstream"].concat()
}

async fn read(pdf: Vec<u8>) -> Result<String, PdfFault> {
    let reader = PdfReader::new(env!("CARGO_BIN_EXE_pdf-text").into(), Vec::new());
    reader.text_of(pdf.into()).await.expect("the child starts")
}

/// Has a shell script stand in for the child.
async fn read_with_script(script: &str) -> io::Result<Result<String, PdfFault>> {
    let reader = PdfReader::new("/bin/sh".into(), vec!["-c".into(), script.into()]);
    reader.text_of("%PDF".into()).await
}

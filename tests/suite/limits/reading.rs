//! The limits of reads, views and images.

use std::{fs::File, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{MIB, capped, sparse};
use crate::{
    documents::package,
    support::{Client, Reply, Scene},
};

fn read(client: &mut Client, name: &str) -> Reply {
    client.call("read_file", json!({"filepath": name}))
}

fn shown_size(reply: &Reply) -> (u32, u32) {
    let block = reply.result["content"].as_array().unwrap().iter().find(|block| block["type"] == "image").unwrap();
    let shown = image::load_from_memory(&BASE64_STANDARD.decode(block["data"].as_str().unwrap()).unwrap()).unwrap();
    (shown.width(), shown.height())
}

#[test]
fn a_page_holds_43_000_bytes_and_a_whole_file_1_mib() {
    let scene = Scene::new();
    let mut client = capped(&scene);
    let of_size = |size: usize| scene.put("f", "x".repeat(size - 3) + "\ny\n");
    of_size(43_000);
    assert_eq!(read(&mut client, "f").ok().text.len(), 43_000);
    of_size(43_001);
    read(&mut client, "f").ok().says("continue with offset=1");
    of_size(MIB);
    let all = json!({"filepath": "f", "limit": 0});
    assert!(client.call("read_file", all.clone()).ok().says("is cut after 43000 bytes").text.len() <= 46_000);
    let mut raised = scene.serve_with(&[("MAX_READ_SIZE_BYTES", "1048576")]);
    assert_eq!(raised.call("read_file", all).ok().text.len(), MIB);
    of_size(MIB + 1);
    read(&mut client, "f").refused().says("MAX_READ_SIZE_BYTES");
    client.call("read_file", json!({"filepath": "f", "offset": 1})).ok().says("y\n");
}

#[test]
fn each_view_takes_files_up_to_its_size() {
    let scene = Scene::new();
    let mut client = capped(&scene);
    for (name, start, view, limit, below) in [
        ("a.rs", &b""[..], "outline", 8 * MIB, "binary"),
        ("a.ipynb", b"", "cells", 64 * MIB, "binary"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "text", 128 * MIB, "password"),
        ("a.png", b"\x89PNG\r\n\x1a\n", "text", 256 * MIB, "damaged"),
    ] {
        for (size, wanted) in [(limit, below), (limit + 1, "too large to show")] {
            sparse(&scene, name, start, size);
            client.call("read_file", json!({"filepath": name, "view": view})).refused().says(wanted);
        }
    }
}

#[test]
fn an_image_of_over_2000_pixels_a_side_is_scaled() {
    let scene = Scene::new();
    let mut client = capped(&scene);
    for width in [2000, 2001] {
        image::GrayImage::new(width, 1).save(scene.root.join("a.png")).unwrap();
        let reply = read(&mut client, "a.png").ok();
        assert_eq!((shown_size(&reply), reply.text.contains("shown at")), ((2000, 1), width > 2000));
    }
}

/// A grey picture whose every block is one bit.
fn jpeg(side: u16, is_progressive: bool) -> Vec<u8> {
    let segment = |marker: u8, body: &[u8]| [&[0xff, marker], &(body.len() as u16 + 2).to_be_bytes(), body].concat();
    let frame = [&[8][..], &side.to_be_bytes(), &side.to_be_bytes(), b"\x03\x01\x11\0\x02\x11\0\x03\x11\0"].concat();
    let table = |class: u8| segment(0xc4, &[&[class, 1][..], &[0; 16]].concat());
    let (marker, last, bits) = if is_progressive { (0xc2, 0, 3) } else { (0xc0, 63, 6) };
    let scan = segment(0xda, &[3, 1, 0, 2, 0, 3, 0, 0, last, 0]);
    let blocks = vec![0; (usize::from(side) / 8).pow(2) * bits / 8];
    let head = segment(0xdb, &[&[0][..], &[1; 64]].concat());
    [&b"\xff\xd8"[..], &head, &segment(marker, &frame), &table(0), &table(0x10), &scan, &blocks, b"\xff\xd9"].concat()
}

#[test]
fn an_image_larger_than_the_memory_is_scaled_or_costs_only_its_worker() {
    let scene = Scene::new();
    let mut encoder = png::Encoder::new(File::create(scene.root.join("a.png")).unwrap(), 4100, 4000);
    encoder.set_depth(png::BitDepth::One);
    let mut writer = encoder.write_header().unwrap();
    writer.stream_writer().unwrap().write_all(&vec![0xf0; 513 * 4000]).unwrap();
    drop(writer);
    scene.put("a.jpg", jpeg(9600, false));
    scene.put("p.jpg", jpeg(8000, true));
    let mut client = capped(&scene);
    if cfg!(target_os = "linux") {
        read(&mut client, "p.jpg").refused().says("256 MiB of memory");
    }
    assert_eq!(shown_size(&read(&mut client, "a.png").ok().says("4100x4000")), (1367, 1334));
    assert_eq!(shown_size(&read(&mut client, "a.jpg").ok().says("9600x9600")), (2000, 2000));
}

#[test]
fn a_long_document_is_read_only_as_far_as_its_page() {
    let scene = Scene::new();
    // The end is malformed, which a reader that went on would find.
    scene.put("a.docx", package(&[("word/document.xml", &("<p><t>x</t></p>".repeat(21_000) + "</a>"))]));
    let mut client = capped(&scene);
    read(&mut client, "a.docx").ok().says("[lines 1-100; continue with offset=100]");
    client.call("read_file", json!({"filepath": "a.docx", "offset": -1})).refused().says("damaged");
}

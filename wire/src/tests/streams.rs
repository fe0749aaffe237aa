use std::io::Write;

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::seed::seeded;
use crate::accept::Encoding;
use crate::inflate::Inflater;
use crate::list::{self, ListHead, ListMeta, ListReader};
use crate::object::{Object, TypeMeta};
use crate::watch::{self, Change, Event, FrameReader};
use crate::{Error, MAX_OBJECT_SIZE, protobuf};

type Read = (Vec<Vec<u8>>, Option<ListHead>);

fn type_meta(kind: &str) -> TypeMeta {
    TypeMeta {
        kind: kind.into(),
        api_version: "v1".into(),
    }
}

fn object(encoding: Encoding, name: &str, content: &str) -> Vec<u8> {
    if encoding == Encoding::Json {
        return json!({"metadata": {"name": name, "resourceVersion": "7"}, "items": [{"kind": content}]}).to_string().into();
    }
    let (mut meta, mut object) = (Vec::new(), Vec::new());
    protobuf::put(&mut meta, 1, name.as_bytes());
    protobuf::put(&mut meta, 6, b"7");
    protobuf::put(&mut object, 1, &meta);
    protobuf::put(&mut object, 999, content.repeat(20).as_bytes());
    object
}

fn split<'a>(mut bytes: &'a [u8], sizes: &[usize]) -> Vec<&'a [u8]> {
    let mut sizes = sizes.iter().cycle();
    std::iter::from_fn(|| {
        bytes
            .split_off(..bytes.len().min(*sizes.next()?))
            .filter(|chunk| !chunk.is_empty())
    })
    .collect()
}

fn read_list(encoding: Encoding, chunks: &[&[u8]]) -> Result<Read, Error> {
    let (mut reader, mut items, mut head) = (ListReader::new(encoding), Vec::new(), None);
    for chunk in chunks {
        let ended = reader.feed(chunk, |item| {
            items.push(item.bytes.to_vec());
            Ok(())
        })?;
        head = head.or(ended);
    }
    Ok((items, head))
}

fn read_frames(encoding: Encoding, chunks: &[&[u8]]) -> Result<Vec<Bytes>, Error> {
    let (mut reader, mut frames) = (FrameReader::new(encoding), Vec::new());
    for chunk in chunks {
        reader.feed(chunk);
        while let Some(frame) = reader.next_frame()? {
            frames.push(frame);
        }
    }
    Ok(frames)
}

fn encodings() -> impl Strategy<Value = Encoding> {
    prop_oneof![Just(Encoding::Json), Just(Encoding::Protobuf)]
}

fn contents() -> impl Strategy<Value = Vec<(String, String)>> {
    vec(("[a-z]{1,5}", "[\\[\\]{}\"\\\\,:\né ]{0,12}"), 0..5)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_list_reads_the_same_in_any_split_and_never_when_cut_short(encoding in encodings(), contents in contents(), sizes in vec(1..40usize, 1..6), cut: prop::sample::Index) {
        let objects = Vec::from_iter(contents.iter().map(|(name, content)| object(encoding, name, content)));
        let items = Vec::from_iter(objects.iter().enumerate().flat_map(|(index, bytes)| list::item(Object { encoding, bytes }, index)));
        let meta = ListMeta { resource_version: "9".into(), continue_token: "next".into(), remaining_item_count: Some(3) };
        let head = ListHead { type_meta: type_meta("ThingList"), meta };
        let (opening, closing) = head.frame(encoding, items.len());
        let body = [&opening, &items, closing].concat();
        prop_assert_eq!(read_list(encoding, &split(&body, &sizes)), Ok((objects, Some(head))));
        prop_assert_eq!(read_list(encoding, &[&body[..cut.index(body.len() - 1)]]).unwrap().1, None);
    }

    #[test]
    fn events_read_the_same_in_any_split_of_any_gzip_members(encoding in encodings(), contents in contents(), members in vec(20..200usize, 1..3), sizes in vec(1..40usize, 1..6)) {
        let event = |(name, content): &(String, String)| Event { change: Change::Modified, type_meta: type_meta("Thing"), object: Object { encoding, bytes: &object(encoding, name, content) } }.frame();
        let frames = Vec::from_iter(contents.iter().map(event));
        let mut zipped = Vec::new();
        for member in split(&frames.concat(), &members) {
            flate2::write::GzEncoder::new(&mut zipped, flate2::Compression::fast()).write_all(member).unwrap();
        }
        let mut inflater = Inflater::new("gzip").unwrap();
        let plain = Vec::from_iter(split(&zipped, &sizes).into_iter().map(|chunk| inflater.feed(Bytes::copy_from_slice(chunk)).unwrap()));
        prop_assert_eq!(&read_frames(encoding, &Vec::from_iter(plain.iter().map(AsRef::as_ref))).unwrap(), &frames);
        prop_assert_eq!(&read_frames(encoding, &split(&frames.concat(), &sizes)).unwrap(), &frames);
        for (frame, (name, _)) in frames.iter().zip(&contents) {
            let event = Event::parse(encoding, frame).unwrap();
            let meta = event.object.meta().unwrap();
            prop_assert_eq!((&event.type_meta, meta.version(), &meta.name), (&type_meta("Thing"), Some(7), name));
            prop_assert_eq!(Event::read(encoding, frame), Ok((event, meta)));
        }
    }

    #[test]
    fn noise_has_one_outcome_however_it_is_split(text in "(\\{|\\}|\\[|\\]|\"|\\\\|,|\n|\"items\":\\[|\"metadata\":\\{\\}){0,14}", noise in vec(0..24u8, 0..30), sizes in vec(1..9usize, 1..4)) {
        for (encoding, bytes) in [(Encoding::Json, text.into_bytes()), (Encoding::Protobuf, [protobuf::MAGIC, &noise].concat()), (Encoding::Protobuf, [&[0, 0, 0], &noise[..]].concat())] {
            prop_assert_eq!(read_list(encoding, &split(&bytes, &sizes)), read_list(encoding, &[&bytes]));
            prop_assert_eq!(read_frames(encoding, &split(&bytes, &sizes)), read_frames(encoding, &[&bytes]));
        }
    }
}

#[test]
fn an_indented_list_with_its_metadata_last_is_read() {
    let body = b"{\n \"apiVersion\": \"a/v1\",\n \"items\" : [\n  {\"a\": 1} ,\n  {}\n ],\n \"kind\": \"AList\",\n \"metadata\": {\"resourceVersion\": \"3\"}\n}";
    let (items, head) = read_list(Encoding::Json, &[body]).unwrap();
    assert_eq!(items, [&b"{\"a\": 1}"[..], b"{}"]);
    assert_eq!(head.unwrap().meta.resource_version, "3");
}

#[test]
fn no_other_document_passes_for_an_empty_list() {
    for body in [
        r#"{"kind":"Status","metadata":{}}"#,
        r#"{"metadata":{},"rows":[{}]}"#,
        r#"{"metadata":{},"items":[1]}"#,
        r#"{"metadata":{},"it\u0065ms":[{}]}"#,
    ] {
        assert_eq!(
            read_list(Encoding::Json, &[body.as_bytes()]),
            Err(Error::Malformed),
            "{body}"
        );
    }
}

#[test]
fn size_and_nesting_have_limits() {
    let endless = [&b"{\"items\":[{\"a\":\""[..], &vec![b'x'; MAX_OBJECT_SIZE]];
    assert_eq!(read_list(Encoding::Json, &endless), Err(Error::OverLimit));
    assert_eq!(read_frames(Encoding::Json, &endless), Err(Error::OverLimit));
    assert_eq!(
        read_frames(Encoding::Protobuf, &[&[0xff; 4]]),
        Err(Error::OverLimit)
    );
    let nested = |depth: usize| {
        format!(
            r#"{{"type":"ADDED","object":{{"spec":{}{}}}}}{}"#,
            "[".repeat(depth),
            "]".repeat(depth),
            '\n'
        )
    };
    assert_eq!(
        read_frames(Encoding::Json, &[nested(10_000).as_bytes()]),
        Err(Error::OverLimit)
    );
    let deepest = read_frames(Encoding::Json, &[nested(9_998).as_bytes()]).unwrap();
    assert!(
        Event::parse(Encoding::Json, &deepest[0])
            .unwrap()
            .object
            .meta()
            .is_ok()
    );
}

#[test]
fn an_event_is_read_whatever_its_layout() {
    let object = r#"{"kind":"Thing","apiVersion":"v1","metadata":{"name":"a"}}"#;
    for frame in [
        format!(r#"{{"type":"ADDED","object":{object}}}"#),
        format!(r#"{{"type":"ADDED","object":{object},"more":{{}}}}"#),
        format!(r#" {{ "object": {object}, "type": "ADDED" }} "#),
    ] {
        let (event, meta) = Event::read(Encoding::Json, frame.as_bytes()).unwrap();
        assert_eq!(
            (event.change, event.type_meta),
            (Change::Added, type_meta("Thing"))
        );
        assert_eq!(
            (event.object.bytes, meta.name.as_str()),
            (object.as_bytes(), "a")
        );
    }
}

#[test]
fn a_bookmark_holds_its_version_as_given() {
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let frame = watch::bookmark(encoding, type_meta("Thing"), "12");
        let (event, meta) = Event::read(encoding, &frame).unwrap();
        assert_eq!((event.change, meta.version()), (Change::Bookmark, Some(12)));
        assert!(!event.ends_initial_events());
        let frame = watch::initial_events_end(encoding, type_meta("Thing"), 12);
        assert!(
            Event::parse(encoding, &frame)
                .unwrap()
                .ends_initial_events()
        );
    }
}

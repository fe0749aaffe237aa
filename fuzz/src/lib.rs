//! The fuzz targets. libFuzzer drives them from `fuzz_targets`, and `wire/tests/fuzz` with a seed.
//!
//! Each panics if its promise is broken, and returns whether the input got past the parser.

use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::convert::convert;
use holdfast_wire::inflate::Inflater;
use holdfast_wire::list::ListReader;
use holdfast_wire::object::Object;
use holdfast_wire::request::ApiRequest;
use holdfast_wire::selector::{FieldRule, LabelRule, render};
use holdfast_wire::watch::{Event, FrameReader};

/// A scope that the hub asks for again is the scope that the client asked for.
pub fn request(input: &[u8]) -> bool {
    let parse = |target: &str| {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        ApiRequest::parse("GET", path, query)
    };
    let text = String::from_utf8_lossy(input);
    Representation::accepted(&text);
    let mut is_parsed = false;
    for target in [text.to_string(), format!("/api/v1/{text}")] {
        if let ApiRequest::List(scope, _) | ApiRequest::Watch(scope, _) = parse(&target)
            && let ApiRequest::List(again, _) = parse(&scope.list_target())
        {
            assert_eq!(again, scope);
            is_parsed = true;
        }
    }
    is_parsed
}

/// A selector is refused, or reads the same when it is written back.
pub fn selector(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (labels, fields) = (LabelRule::parse_all(&text), FieldRule::parse_all(&text));
    if let Some(rules) = &labels {
        assert_eq!(LabelRule::parse_all(&render(rules)), labels);
    }
    if let Some(rules) = &fields {
        assert_eq!(FieldRule::parse_all(&render(rules)), fields);
    }
    labels.is_some() || fields.is_some()
}

/// A list has one outcome, however its bytes are split.
pub fn list(input: &[u8]) -> bool {
    let Some((encoding, size, body)) = stream(input) else {
        return false;
    };
    let read = |size| {
        let (mut reader, mut items) = (ListReader::new(encoding), Vec::new());
        let head = body.chunks(size).try_fold(None, |head, chunk| {
            let ended = reader.feed(chunk, |item| {
                inspect(item);
                items.push(item.bytes.to_vec());
                Ok(())
            });
            ended.map(|ended| head.or(ended))
        });
        (items, head)
    };
    let whole = read(usize::MAX);
    assert_eq!(read(size), whole);
    matches!(whole, (_, Ok(Some(_))))
}

/// A watch has the same frames however its bytes are split, none of them is lost, and each reads
/// the same in one pass as in several.
pub fn watch(input: &[u8]) -> bool {
    let Some((encoding, size, stream)) = stream(input) else {
        return false;
    };
    let read = |size| {
        let (mut reader, mut frames, mut is_sound) = (FrameReader::new(encoding), Vec::new(), true);
        for chunk in stream.chunks(size) {
            reader.feed(chunk);
            while is_sound
                && let Some(frame) = reader
                    .next_frame()
                    .inspect_err(|_| is_sound = false)
                    .ok()
                    .flatten()
            {
                frames.push(frame);
            }
        }
        assert_eq!([&frames.concat()[..], &reader.take_rest()].concat(), stream);
        frames
    };
    let (frames, mut is_parsed) = (read(size), false);
    assert_eq!(frames, read(usize::MAX));
    for frame in &frames {
        let in_steps = Event::parse(encoding, frame).and_then(|event| {
            inspect(event.object);
            event.frame();
            event.object.meta().map(|meta| (event, meta))
        });
        assert_eq!(Event::read(encoding, frame), in_steps);
        is_parsed |= in_steps.is_ok();
    }
    let _ = Inflater::new("gzip").map(|mut inflater| inflater.feed(stream.to_vec().into()));
    is_parsed
}

/// What a conversion writes converts back with nothing lost, and from then on does not change.
pub fn conversion(input: &[u8]) -> bool {
    let Some((from, _, body)) = stream(input) else {
        return false;
    };
    let Ok((type_meta, object)) = Object::open(from, body) else {
        return false;
    };
    let to = match from {
        Encoding::Json => Encoding::Protobuf,
        Encoding::Protobuf => Encoding::Json,
    };
    let Ok(first) = convert(&type_meta, object, to) else {
        return false;
    };
    let again = |encoding, bytes: &[u8], to| {
        let converted = convert(&type_meta, Object { encoding, bytes }, to).unwrap();
        assert_eq!(converted.lost, [""; 0]);
        converted.bytes
    };
    let back = again(to, &first.bytes, from);
    assert_eq!(again(to, &again(from, &back, to), from), back);
    true
}

/// Takes an encoding and a chunk size from the input's first byte.
fn stream(input: &[u8]) -> Option<(Encoding, usize, &[u8])> {
    let (first, rest) = input.split_first()?;
    let encoding = if first & 1 == 0 {
        Encoding::Json
    } else {
        Encoding::Protobuf
    };
    Some((encoding, usize::from(first >> 1) + 1, rest))
}

/// Reads all that the hub reads of an object.
fn inspect(object: Object<'_>) {
    let _ = (object.meta(), object.labels(), object.annotations());
}

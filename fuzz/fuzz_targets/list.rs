//! A list has one outcome, however its bytes are split.
#![no_main]

use holdfast_wire::list::ListReader;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((encoding, size, body)) = holdfast_fuzz::stream(input) else {
        return;
    };
    let read = |size| {
        let (mut reader, mut items) = (ListReader::new(encoding), Vec::new());
        let head = body.chunks(size).try_fold(None, |head, chunk| {
            let ended = reader.feed(chunk, |item| {
                holdfast_fuzz::inspect(item);
                items.push(item.bytes.to_vec());
                Ok(())
            });
            ended.map(|ended| head.or(ended))
        });
        (items, head)
    };
    assert_eq!(read(size), read(usize::MAX));
});

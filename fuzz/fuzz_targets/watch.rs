//! A watch has the same frames however its bytes are split, and none of them is lost.
#![no_main]

use holdfast_wire::inflate::Inflater;
use holdfast_wire::watch::{Event, FrameReader};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((encoding, size, stream)) = holdfast_fuzz::stream(input) else {
        return;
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
    let frames = read(size);
    assert_eq!(frames, read(usize::MAX));
    for event in frames
        .iter()
        .filter_map(|frame| Event::parse(encoding, frame).ok())
    {
        holdfast_fuzz::inspect(event.object);
        event.frame();
    }
    let _ = Inflater::new("gzip").map(|mut inflater| inflater.feed(stream.to_vec().into()));
});

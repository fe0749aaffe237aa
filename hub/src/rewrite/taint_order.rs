//! Orders the kubelet's watches of its Node and of its pods around the removal of a taint.

use futures::{StreamExt, TryStreamExt};
use holdfast_wire::request::ApiRequest;
use holdfast_wire::watch::Change;

use crate::answer::{Content, Frame};
use crate::request::Request;
use crate::taint_barrier::TaintBarrier;

pub(super) fn apply(barrier: &TaintBarrier, request: &Request, content: &mut Content) {
    let (ApiRequest::Watch(scope, _), Content::Events(events)) = (&request.asks, content) else {
        return;
    };
    let is_of_nodes = scope.resource.is("v1", "nodes");
    if !request.caller.is_node() || !(is_of_nodes || scope.resource.is("v1", "pods")) {
        return;
    }
    let barrier = barrier.clone();
    let frames = std::mem::replace(&mut events.frames, futures::stream::empty().boxed());
    let ordered = frames.and_then(move |frame| {
        let barrier = barrier.clone();
        async move {
            match &frame {
                Frame::Event(notice) if is_of_nodes => barrier.note_node_sent(notice.item.version),
                Frame::Event(notice) if notice.change == Change::Added => {
                    barrier.until_pods_may_pass().await;
                }
                _ => {}
            }
            Ok(frame)
        }
    });
    events.frames = ordered.boxed();
}

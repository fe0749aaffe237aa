//! The runtime's images.
//!
//! The kubelet collects no image that the runtime calls pinned. containerd does so by a label.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use holdfast_proto::containerd::images_client::ImagesClient;
use holdfast_proto::containerd::{self, Fields, ImageChange};
use holdfast_proto::cri::image_service_client::ImageServiceClient;
use holdfast_proto::cri::{Image, ImageQuery, StoredImage};
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

const PINNED: &str = "io.cri-containerd.pinned";
/// Marks the pins that are the hub's to remove.
const OWN: &str = "holdfast.dev/pinned";
const TIMEOUT: Duration = Duration::from_secs(20);
const PULL_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Store(Channel);

impl Store {
    pub fn at(socket: Option<PathBuf>) -> Self {
        Self(crate::runtime_socket::channel(socket))
    }

    pub async fn find(&self, reference: &str) -> Result<Option<StoredImage>, Status> {
        let mut client = ImageServiceClient::new(self.0.clone());
        Ok(within(TIMEOUT, client.image_status(query(reference)))
            .await?
            .image)
    }

    pub async fn pull(&self, reference: &str) -> Result<(), Status> {
        let mut client = ImageServiceClient::new(self.0.clone());
        within(PULL_TIMEOUT, client.pull_image(query(reference)))
            .await
            .map(drop)
    }

    /// Pins each name of these images. With `is_all`, it also unpins any other that it has pinned.
    pub async fn pin(&self, images: &[StoredImage], is_all: bool) -> Result<(), Status> {
        let names = images
            .iter()
            .flat_map(|it| it.repo_tags.iter().chain(&it.repo_digests).chain([&it.id]));
        let (names, mut client) = (
            BTreeSet::from_iter(names),
            ImagesClient::new(self.0.clone()),
        );
        let records = within(
            TIMEOUT,
            client.list(of_kubernetes(containerd::ImageQuery {})),
        )
        .await?;
        for mut record in records.images {
            let has = |label| record.labels.contains_key(label);
            record.labels = match (names.contains(&record.name), has(PINNED), has(OWN)) {
                (true, false, _) => [
                    (PINNED.into(), "pinned".into()),
                    (OWN.into(), "true".into()),
                ]
                .into(),
                (false, _, true) if is_all => [].into(),
                _ => continue,
            };
            let change = ImageChange {
                image: Some(record),
                update_mask: Some(Fields {
                    paths: [PINNED, OWN].map(|label| format!("labels.{label}")).into(),
                }),
            };
            within(TIMEOUT, client.update(of_kubernetes(change))).await?;
        }
        Ok(())
    }
}

fn query(reference: &str) -> ImageQuery {
    let image = reference.to_owned();
    ImageQuery {
        image: Some(Image { image }),
    }
}

fn of_kubernetes<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    (request.metadata_mut()).insert("containerd-namespace", MetadataValue::from_static("k8s.io"));
    request
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let answer = tokio::time::timeout(limit, call).await;
    Ok(answer
        .map_err(|_| Status::deadline_exceeded("the runtime does not answer"))??
        .into_inner())
}

//! Objects in a store. Requests run on threads of their own, so that any thread may wait for one.

pub mod credentials;
pub mod stores;

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::runtime::Runtime;

use self::stores::Bucket;
use super::address::{FileVersion, ListedFile, unless_missing};
use crate::error::{Code, Error, Result};
use crate::time::Timestamp;

/// The most that one request carries, so that its time limit suits a file of any size. S3 wants
/// parts of at least 5 MiB.
const PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 4;
/// Reading over a gap of this size is quicker than a second request.
const GAP_BYTES: u64 = 1 << 20;

/// After a failure that took this long, requests fail at once for half as long. Each step of
/// cleaning up would otherwise wait as long again.
const SLOW_FAILURE: Duration = Duration::from_secs(20);

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()
});

type Store = Arc<dyn ObjectStore>;

#[derive(Clone)]
pub struct RemoteObject {
    bucket: Arc<Bucket>,
    key: String,
    etag: Option<String>,
}

impl RemoteObject {
    pub(super) fn new(bucket: Arc<Bucket>, key: &str) -> Self {
        Self {
            bucket,
            key: key.trim_matches('/').to_owned(),
            etag: None,
        }
    }

    pub(super) fn join(&self, relative: &str) -> Self {
        Self::new(self.bucket.clone(), &format!("{}/{relative}", self.key))
    }

    pub(super) fn pinned_to(self, etag: Option<String>) -> Self {
        Self { etag, ..self }
    }

    pub(super) fn describe(&self) -> Result<ListedFile> {
        Ok(listed(
            String::new(),
            self.wait("read", async |store, path| store.head(&path).await)?,
        ))
    }

    pub(super) fn read_small(&self) -> Result<FileVersion> {
        self.wait("read", async |store, path| {
            let reply = store.get(&path).await?;
            let tag = UpdateVersion {
                e_tag: reply.meta.e_tag.clone(),
                version: reply.meta.version.clone(),
            };
            Ok(FileVersion {
                content: reply.bytes().await?,
                tag,
            })
        })
    }

    pub(super) fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        let etag = self.etag.clone();
        self.wait("read", move |store, path| fetch(store, path, etag, range))
    }

    pub(super) async fn read_ranges(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let (store, path) = self.connect()?;
        let etag = self.etag.clone();
        let read = async move {
            let one = |range| fetch(store.clone(), path.clone(), etag.clone(), range);
            object_store::coalesce_ranges(&ranges, one, GAP_BYTES).await
        };
        runtime()?
            .spawn(read)
            .await
            .map_err(could_not_run)?
            .map_err(|cause| self.failed("read", cause))
    }

    pub(super) fn stream(&self, bytes: u64) -> impl Read + Send + use<> {
        Download {
            object: self.clone(),
            left: 0..bytes,
            ready: Bytes::new(),
        }
    }

    pub(super) fn replace(&self, content: Bytes) -> Result<()> {
        self.wait("write", async move |store, path| {
            store.put(&path, content.into()).await
        })
        .map(drop)
    }

    pub(super) fn swap(
        &self,
        seen: Option<&FileVersion>,
        content: Bytes,
    ) -> Result<Option<FileVersion>> {
        let mode = seen.map_or(PutMode::Create, |seen| PutMode::Update(seen.tag.clone()));
        let sent = content.clone();
        let put = self.wait("write", async move |store, path| {
            store.put_opts(&path, sent.into(), mode.into()).await
        });
        let error = match put {
            Ok(put) => {
                return Ok(Some(FileVersion {
                    content,
                    tag: put.into(),
                }));
            }
            Err(error) => error,
        };
        // The write may have been taken although its reply was lost. Its repetition is then
        // refused.
        match unless_missing(self.read_small()).map_err(|_| error.clone())? {
            Some(now) if now.content == content => Ok(Some(now)),
            now if now.as_ref().map(|now| &now.content) != seen.map(|seen| &seen.content) => {
                Ok(None)
            }
            _ => Err(error),
        }
    }

    pub(super) fn upload(&self, file: &mut File) -> Result<()> {
        let unreadable = |cause| Error::io("send", self.to_string().as_ref(), cause);
        file.rewind().map_err(unreadable)?;
        let bytes = file.metadata().map_err(unreadable)?.len();
        let mut file = file.try_clone().map_err(unreadable)?;
        if bytes <= PART_BYTES {
            return self.replace(next_part(&mut file).map_err(unreadable)?);
        }
        self.wait("write", async move |store, path| {
            let mut upload = store.put_multipart(&path).await?;
            let parts =
                stream::iter(0..bytes.div_ceil(PART_BYTES)).map(|_| match next_part(&mut file) {
                    Ok(part) => Ok(upload.put_part(part.into())),
                    Err(cause) => Err(object_store::Error::Generic {
                        store: "the disk",
                        source: cause.into(),
                    }),
                });
            let sent = parts
                .try_buffer_unordered(PARTS_AT_ONCE)
                .try_collect::<()>()
                .await;
            let completed = match sent {
                Ok(()) => upload.complete().await,
                Err(cause) => Err(cause),
            };
            let Err(cause) = completed else { return Ok(()) };
            // If only the last reply was lost, the object is there, and the upload is unknown to a
            // second try.
            if store
                .head(&path)
                .await
                .is_ok_and(|object| object.size == bytes)
            {
                return Ok(());
            }
            let _ = upload.abort().await;
            Err(cause)
        })
    }

    pub(super) fn list(&self, depth: usize) -> Result<Vec<ListedFile>> {
        let found: Vec<ObjectMeta> = self.wait("list", async move |store, path| match depth {
            1 => Ok(store.list_with_delimiter(Some(&path)).await?.objects),
            _ => store.list(Some(&path)).try_collect().await,
        })?;
        let within = |object: ObjectMeta| {
            let relative = object
                .location
                .as_ref()
                .strip_prefix(&self.key)?
                .trim_start_matches('/')
                .to_owned();
            (relative.split('/').count() <= depth).then(|| listed(relative, object))
        };
        Ok(found.into_iter().filter_map(within).collect())
    }

    pub(super) fn remove(&self) -> Result<()> {
        unless_missing(self.wait("remove", async |store, path| store.delete(&path).await)).map(drop)
    }

    pub(super) fn signed_url(&self, lifetime: Duration) -> Option<String> {
        let sign = self.bucket.client().ok()?.sign.clone()?;
        self.wait("sign", move |_, path| sign(path, lifetime)).ok()
    }

    fn connect(&self) -> Result<(Store, Path)> {
        let path = Path::parse(&self.key)
            .map_err(|cause| Error::invalid(format!("{self} is no valid key: {cause}")))?;
        Ok((self.bucket.client()?.store.clone(), path))
    }

    /// Runs a request, and blocks until it is answered.
    fn wait<T: Send + 'static, F>(
        &self,
        action: &str,
        request: impl FnOnce(Store, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let (store, path) = self.connect()?;
        let (answer, answered) = std::sync::mpsc::channel();
        if self
            .bucket
            .last_slow_failure
            .lock()
            .is_some_and(|at| at.elapsed() < SLOW_FAILURE / 2)
        {
            return Err(Error::new(
                Code::Unavailable,
                format!("cannot {action} {self}: the store does not answer"),
            )
            .hint("check the network and the endpoint, then try again"));
        }
        let request = request(store, path);
        let began = Instant::now();
        runtime()?.spawn(async move { _ = answer.send(request.await) });
        let answer = answered.recv().map_err(could_not_run)?;
        if answer.is_err() && began.elapsed() > SLOW_FAILURE {
            *self.bucket.last_slow_failure.lock() = Some(Instant::now());
        }
        answer.map_err(|cause| self.failed(action, cause))
    }

    fn failed(&self, action: &str, cause: object_store::Error) -> Error {
        use object_store::Error::*;
        let lacks_bucket = cause.to_string().contains("NoSuchBucket");
        let message = self.bucket.without_secrets(&cause.to_string());
        let error = |code, why: &str| Error::new(code, format!("cannot {action} {self}: {why}"));
        match cause {
            _ if lacks_bucket => error(Code::Unavailable, "there is no such bucket"),
            NotFound { .. } => error(Code::NotFound, "there is no such object"),
            Precondition { .. } if self.etag.is_some() => {
                error(Code::Conflict, "it changed while it was being read").hint("try again")
            }
            PermissionDenied { .. } | Unauthenticated { .. } => error(Code::Unavailable, &message)
                .hint("check the credentials, and what they may do"),
            _ => error(Code::Unavailable, &message),
        }
    }
}

fn runtime() -> Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(could_not_run)
}

fn could_not_run(cause: impl fmt::Display) -> Error {
    Error::bug(format!("a request to the store could not run: {cause}"))
}

fn listed(path: String, object: ObjectMeta) -> ListedFile {
    let modified =
        Timestamp::from_second(object.last_modified.timestamp()).unwrap_or(Timestamp::MAX);
    ListedFile {
        path,
        bytes: object.size,
        modified,
        etag: object.e_tag,
    }
}

async fn fetch(
    store: Store,
    path: Path,
    etag: Option<String>,
    range: Range<u64>,
) -> object_store::Result<Bytes> {
    let part = |start: u64| {
        let store = store.clone();
        let path = path.clone();
        let range = start..range.end.min(start + PART_BYTES);
        let options = GetOptions {
            range: Some(range.into()),
            if_match: etag.clone(),
            ..GetOptions::default()
        };
        async move { store.get_opts(&path, options).await?.bytes().await }
    };
    let starts = (range.start..range.end).step_by(PART_BYTES as usize);
    let parts: Vec<Bytes> = stream::iter(starts)
        .map(part)
        .buffered(PARTS_AT_ONCE)
        .try_collect()
        .await?;
    Ok(match &parts[..] {
        [only] => only.clone(),
        several => several.concat().into(),
    })
}

fn next_part(file: &mut File) -> io::Result<Bytes> {
    let mut part = Vec::new();
    file.take(PART_BYTES).read_to_end(&mut part)?;
    Ok(part.into())
}

struct Download {
    object: RemoteObject,
    left: Range<u64>,
    ready: Bytes,
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() && !self.left.is_empty() {
            let end = self.left.end.min(self.left.start + PART_BYTES);
            self.ready = self
                .object
                .read_range(self.left.start..end)
                .map_err(io::Error::other)?;
            self.left.start = end;
        }
        (&mut self.ready).reader().read(into)
    }
}

impl fmt::Display for RemoteObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}{}",
            self.bucket.url,
            if self.key.is_empty() { "" } else { "/" },
            self.key
        )
    }
}

//! What needs a clock that the test sets, or a file larger than any disk.

use std::fs;

use jiff::SignedDuration;
use mship_protocol::{Attachment, Submission};

use super::*;
use crate::{Sender, schema::FILE_BYTES};

#[tokio::test]
async fn a_file_that_no_message_has_expires_after_a_day() {
    let (home, workspace) = (tempfile::tempdir().unwrap(), WorkspaceId::random());
    let served = || Ok::<_, BridgeError>(vec![workspace.clone()]);
    let bridge = Bridge::start(&home.path().join("store"), served, Vec::new).unwrap().unwrap();
    let upload = async |name: &str, offset, body: &[u8]| {
        let (id, name) = (name.parse().unwrap(), name.to_owned());
        let file = Attachment { id, name, media_type: String::new(), size: 4 };
        let call = Upload { file: file.clone(), offset };
        (bridge.upload(workspace.clone(), call, body.to_vec()).await.unwrap().received, file)
    };
    upload("partial", 0, b"ab").await;
    upload("unsent", 0, b"abcd").await;
    let (_, sent) = upload("sent", 0, b"abcd").await;
    let message = Submission { files: Some(vec![sent]), ..Submission::default() };
    bridge.submit(workspace.clone(), Sender::Local { pid: 1 }, Ok(message)).await.await.unwrap();

    for (hours, files) in [(23, 3), (25, 1)] {
        let used = bridge.run(move |core| {
            core.now.wall += SignedDuration::from_hours(hours);
            core.expire_uploads()?;
            Ok(core.store.need(FILE_BYTES, &())?)
        });
        assert_eq!(used.await.unwrap(), 4 * files);
        bridge.sweep_files().await.unwrap();
        assert_eq!(fs::read_dir(home.path().join("files")).unwrap().count() as u64, files);
    }
    assert_eq!(upload("partial", 2, b"cd").await.0, 0);
    assert_eq!(upload("sent", 0, b"").await.0, 4);
    bridge.stop().await.unwrap();
}

#[test]
fn a_copy_that_the_disk_has_no_room_for_is_not_begun() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path().canonicalize().unwrap();
    let copy = AgentCopy::prepare(&base, &"key".parse().unwrap(), "name").unwrap();
    let written: io::Result<()> = copy.write(u64::MAX, |_| Ok(()));
    assert_eq!(written.unwrap_err().kind(), io::ErrorKind::StorageFull);
    assert!(!copy.path.exists());
}

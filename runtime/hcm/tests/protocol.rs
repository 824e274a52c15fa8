use std::time::Duration;

use rimm_error::{ErrorKind, Result};
use rimm_hcm::protocol::Link;
use rimm_hcm::server::{Shared, serve};
use rimm_hcm::{Client, Hcm, Reply, State, Status, Transport, async_trait, socket};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

/// Answers each frame with itself, but not at once.
struct Echo(u64);

#[async_trait]
impl Hcm for Echo {
    async fn status(&mut self) -> Result<Status> {
        let (state, transport) = (State::Booting, Transport::Hosted);
        Ok(Status { boot_id: "echo".into(), state, transport, emulated: false, alerts: Vec::new() })
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        self.0 += 1;
        tokio::task::yield_now().await;
        Ok(Reply { frame: frame.to_vec(), smis_raised: self.0 })
    }

    async fn reset(&mut self) -> Result<()> {
        self.0 = 0;
        Ok(())
    }
}

async fn client(node: &Shared) -> Client {
    let (near, far) = tokio::io::duplex(4096);
    tokio::spawn(serve(far, node.share()));
    Client::over(near).await.unwrap()
}

#[tokio::test]
async fn a_cancelled_exchange_does_not_answer_the_next() {
    let mut hcm = client(&Shared::new(Box::new(Echo(0)))).await;
    hcm.claim(Duration::ZERO).await.unwrap();
    // The frame is larger than the pipe, so one poll cannot finish sending it.
    tokio::select! { biased; _ = hcm.exchange(&[1; 60_000]) => panic!("it was not cancelled"), () = std::future::ready(()) => {} }
    assert_eq!(hcm.exchange(&[2]).await, Ok(Reply { frame: vec![2], smis_raised: 2 }));
}

#[tokio::test]
async fn the_second_claimant_waits_for_the_first() {
    let node = Shared::new(Box::new(Echo(0)));
    let (mut first, mut second) = (client(&node).await, client(&node).await);
    first.claim(Duration::ZERO).await.unwrap();
    let refusal = second.claim(Duration::ZERO).await.unwrap_err();
    assert!(refusal.kind == ErrorKind::Busy && refusal.cause.contains("another owner"));
    assert!(second.exchange(&[]).await.unwrap_err().cause.contains("does not own"));
    let leave = async move {
        first.exchange(&[]).await.unwrap();
    };
    tokio::join!(second.claim(Duration::from_secs(60)), leave).0.unwrap();
    assert_eq!(second.exchange(&[]).await.unwrap().smis_raised, 2);
}

#[tokio::test]
async fn only_the_owner_resets_the_node() {
    let node = Shared::new(Box::new(Echo(0)));
    let (mut owner, mut other) = (client(&node).await, client(&node).await);
    assert!(other.reset().await.unwrap_err().cause.contains("does not own"));
    owner.claim(Duration::ZERO).await.unwrap();
    owner.exchange(&[]).await.unwrap();
    assert!(other.reset().await.unwrap_err().cause.contains("does not own"));
    assert_eq!(owner.exchange(&[]).await.unwrap().smis_raised, 2);
    owner.reset().await.unwrap();
    assert_eq!(owner.exchange(&[]).await.unwrap().smis_raised, 1);
}

#[tokio::test]
async fn another_version_is_refused() {
    let (near, mut far) = tokio::io::duplex(4096);
    far.write_all(b"{\"rimm_hcm\": 2}\n").await.unwrap();
    assert!(Client::over(near).await.err().unwrap().cause.contains("protocol 2"));
}

#[tokio::test]
async fn a_folder_may_be_deeper_than_a_socket_address() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("deep".repeat(50));
    std::fs::create_dir(&folder).unwrap();
    let listener = socket::listen(&folder, socket::HCM).unwrap();
    tokio::spawn(async move {
        serve(listener.accept().await.unwrap().0, Shared::new(Box::new(Echo(0)))).await;
    });
    assert_eq!(rimm_hcm::connect(&folder).await.unwrap().status().await.unwrap().boot_id, "echo");
}

/// What a claim comes to at an HCM that refuses the first with `error`, and grants a second.
async fn claim_refused_once(error: Value) -> Result<()> {
    let (near, far) = tokio::io::duplex(4096);
    tokio::spawn(async move {
        let mut link = Link::new(far);
        link.send_json(&json!({"rimm_hcm": 1})).await?;
        for answer in [json!({"id": 1, "error": error}), json!({"id": 2, "ok": {}})] {
            link.until(b'\n', 4096).await?;
            link.send_json(&answer).await?;
        }
        std::io::Result::Ok(())
    });
    Client::over(near).await?.claim(Duration::from_secs(60)).await
}

#[tokio::test]
async fn a_claim_is_waited_for_whatever_the_words_unless_its_refusal_has_another_kind() {
    assert_eq!(claim_refused_once(json!({"cause": "besetzt", "cure": ""})).await, Ok(()));
    assert_eq!(claim_refused_once(json!({"kind": "busy", "cause": "", "cure": ""})).await, Ok(()));
    let denied = json!({"kind": "denied", "cause": "another owner", "cure": ""});
    assert_eq!(claim_refused_once(denied).await.unwrap_err().kind, ErrorKind::Denied);
}

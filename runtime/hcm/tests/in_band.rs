//! The in-band HCM against agents that misbehave.

use rimm_hcm::in_band::InBand;
use rimm_hcm::protocol::Link;
use rimm_hcm::{Hcm, MAX_FRAME, State};
use rimm_inband::message::END;

/// An HCM whose agent answers each request with what `reply` makes of an answer's escaped head.
fn behind(mut reply: impl FnMut(Vec<u8>) -> Vec<u8> + Send + 'static) -> InBand {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let mut link = Link::new(theirs);
        while let Ok(request) = link.until(END, 1 << 20).await {
            let Some((operation, rest)) = request.split_first() else { continue };
            let id_end = (0..4).fold(0, |at, _| at + 1 + usize::from(rest[at] == 0xdb));
            let _ = link.send(&reply([&[END, operation | 0x80], &rest[..id_end]].concat())).await;
        }
    });
    InBand::over(ours, false)
}

fn done(head: &[u8], body: &[u8]) -> Vec<u8> {
    [head, &[0, 0], body, &[END]].concat()
}

fn identity(state: u8, key: u8) -> Vec<u8> {
    [&[0; 8][..], b"RIMI", &rimm_wire::VERSION.to_le_bytes(), &[state, 0], &[key; 65]].concat()
}

async fn failure(hcm: &mut InBand) -> String {
    match hcm.status().await.unwrap().state {
        State::Failed { reason, cure } => format!("{reason}. {}", cure.unwrap()),
        state => panic!("{state:?}"),
    }
}

#[tokio::test]
async fn noise_and_answers_to_other_requests_are_passed_over() {
    let mut hcm = behind(|head| {
        let stale = done(&[END, 0x81, 1, 2, 3, 4], &identity(2, 9));
        [b"login: \xdb".to_vec(), stale, done(&head, &identity(2, 7))].concat()
    });
    assert_eq!(hcm.status().await.unwrap().state, State::Ready { key: vec![7; 65] });
}

#[tokio::test]
async fn only_a_new_key_is_a_new_boot() {
    let mut answers = [(2, 7), (2, 7), (0, 8), (2, 8)].into_iter().map(|(s, k)| identity(s, k));
    let mut hcm = behind(move |head| done(&head, &answers.next().unwrap()));
    let first = hcm.status().await.unwrap().boot_id;
    for same in [true, true, false] {
        assert_eq!(hcm.status().await.unwrap().boot_id == first, same);
    }
}

#[tokio::test]
async fn a_flood_ends_at_a_limit() {
    assert!(failure(&mut behind(|_| vec![END; 1 << 20])).await.contains("only noise"));
    assert!(failure(&mut behind(|_| vec![0; 8 << 20])).await.contains("over the limit"));
    let mut hcm = behind(|head| done(&head, &vec![0; 8 + MAX_FRAME + 1]));
    assert!(hcm.exchange(b"frame").await.unwrap_err().cause.contains("malformed"));
}

#[tokio::test]
async fn each_trouble_on_the_node_has_its_cure() {
    for (ending, words) in [
        (vec![3, 1], "lockdown"),
        (vec![2, 2], "--in-band"),
        ([vec![0, 0], identity(1, 7)].concat(), "Enable the TPM"),
        ([vec![0, 0], identity(4, 0)].concat(), "RDRAND"),
        (vec![0, 0, 1], "malformed"),
    ] {
        let mut hcm = behind(move |head| [&head, &ending[..], &[END]].concat());
        assert!(failure(&mut hcm).await.contains(words), "{words}");
    }
}

#[tokio::test]
async fn a_tpm_that_refuses_or_lies_about_sizes_is_an_error() {
    for (size, code, words) in
        [(10, 0x85, "refused TPM2_CreatePrimary: 0x85"), (9, 0, "cut short"), (99, 0, "cut short")]
    {
        let mut hcm = behind(move |head| done(&head, &[0x80, 1, 0, 0, 0, size, 0, 0, 0, code]));
        assert!(hcm.attest(&[0; 32]).await.unwrap_err().cause.contains(words));
    }
}

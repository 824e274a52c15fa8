//! The encrypted channel to the Inspector: the handshake, and the sealing of messages. No I/O.
//!
//! - A channel exists only after the Welcome was signed by the pinned key, over our fresh Hello.
//! - No counter is used twice, so no GCM nonce is.
//! - Only the answer to the latest Bin opens, and a Result is signed if that Bin was.
//! - Nothing here is ever stored.

use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};
use rimm_error::{Error, Result};
use rimm_measure::Tags;
use rimm_wire::{Header, Hello, Info, Kind, SIGNATURE_SIZE, SIGNED, TAG_SIZE, Welcome};

use crate::Keys;
use crate::crypto::{self, PrivateKey, openssl};
use crate::keys::certified;
use crate::signer::Signer;

pub const BIN_LABEL: &[u8] = b"rimm bin 1";
pub const RESULT_LABEL: &[u8] = b"rimm result 1";
const HELLO_LABEL: &[u8] = b"rimm hello 1";
const WELCOME_LABEL: &[u8] = b"rimm welcome 1";
const CHANNEL_LABEL: &[u8] = b"rimm channel 1";

fn forged(cause: &str) -> Error {
    Error::untrusted(
        cause,
        "Something alters the mailbox, or messages on their way: inspect the node.",
    )
}

/// Splits off the signature that ends `message`.
fn signed_part(message: &[u8]) -> (&[u8], &[u8]) {
    message.split_at(message.len().saturating_sub(SIGNATURE_SIZE))
}

/// A handshake that waits for its Welcome.
pub struct Handshake {
    pub hello: Vec<u8>,
    ephemeral: PrivateKey,
    inspector: Vec<u8>,
}

impl Handshake {
    pub fn begin(keys: &Keys, inspector: &[u8], challenge: &[u8]) -> Result<Self> {
        let ephemeral = crypto::generate()?;
        let mut nonce = vec![0; 32];
        openssl(|| openssl::rand::rand_bytes(&mut nonce))?;
        let mut hello = Hello {
            challenge: challenge.to_vec(),
            nonce,
            ephemeral: crypto::point(&ephemeral)?,
            bem_key: keys.certificate.key.clone(),
            serial: keys.certificate.serial,
            certificate: keys.certificate.signature.clone(),
            signature: Vec::new(),
        };
        hello.signature = keys.bem.sign(&[HELLO_LABEL, inspector, &hello.encode()])?;
        Ok(Self { hello: hello.encode(), ephemeral, inspector: inspector.to_vec() })
    }

    pub fn finish(self, welcome: &[u8], signer: Option<Signer>) -> Result<(Channel, Info)> {
        let parsed = check_welcome(&self.inspector, &self.hello, welcome)?;
        let transcript = crypto::sha256(&[&self.hello, welcome]);
        let keys = crypto::agree(self.ephemeral, &parsed.ephemeral, &transcript, CHANNEL_LABEL)?;
        let channel = Channel { transcript, keys, counter: 0, inspector: self.inspector, signer };
        Ok((channel, parsed.info))
    }
}

pub fn check_hello(root: &[u8], inspector: &[u8], hello: &[u8]) -> Result<Hello> {
    let parsed = Hello::parse(hello)?;
    if !certified(root, &parsed.bem_key, parsed.serial, &parsed.certificate) {
        return Err(forged("the BEM's key is not certified by the root"));
    }
    let (body, signature) = signed_part(hello);
    if !crypto::verify(&parsed.bem_key, &[HELLO_LABEL, inspector, body], signature) {
        return Err(forged("the Hello is not signed by the BEM"));
    }
    Ok(parsed)
}

pub fn check_welcome(inspector: &[u8], hello: &[u8], welcome: &[u8]) -> Result<Welcome> {
    let (body, signature) = signed_part(welcome);
    if !crypto::verify(inspector, &[WELCOME_LABEL, &crypto::sha256(&[hello]), body], signature) {
        return Err(forged("the handshake is not signed by the pinned Inspector key"));
    }
    Welcome::parse(welcome)
}

/// The plaintext of a signed Bin or Result less its signature, if `key` made that signature.
pub fn check_signed<'a>(
    key: &[u8],
    label: &[u8],
    transcript: &[u8],
    counter: u64,
    plaintext: &'a [u8],
) -> Option<&'a [u8]> {
    let (body, signature) = signed_part(plaintext);
    crypto::verify(key, &[label, transcript, &counter.to_le_bytes(), body], signature)
        .then_some(body)
}

pub struct Channel {
    transcript: [u8; 32],
    /// The keys of Bins, of Results and of tags.
    keys: [[u8; 32]; 3],
    counter: u64,
    inspector: Vec<u8>,
    signer: Option<Signer>,
}

impl Channel {
    /// The counter of the latest Bin.
    pub fn counter(&self) -> u64 {
        self.counter
    }

    /// An empty store of this channel's tags. What is signed may become evidence, and has none.
    pub fn new_tags(&self) -> Tags {
        if self.signer.is_some() { Tags::default() } else { Tags::new(self.keys[2]) }
    }

    /// Seals a Bin under the next counter. Gives the frame, and the plaintext as it was sealed.
    pub fn seal(&mut self, mut plaintext: Vec<u8>) -> Result<(Vec<u8>, Vec<u8>)> {
        self.counter += 1;
        if let Some(key) = &self.signer {
            let parts = [BIN_LABEL, &self.transcript, &self.counter.to_le_bytes(), &plaintext];
            plaintext.extend(key.sign(&parts)?);
        }
        let header = self.header(Kind::Bin, plaintext.len() + TAG_SIZE).encode();
        let (key, mut tag) = (&self.keys[0], [0; TAG_SIZE]);
        let sealed = openssl(|| {
            encrypt_aead(
                Cipher::aes_256_gcm(),
                key,
                Some(&self.nonce()),
                &header,
                &plaintext,
                &mut tag,
            )
        })?;
        Ok(([&header[..], &sealed, &tag].concat(), plaintext))
    }

    /// The plaintext of the Inspector's answer to the latest Bin, which must be of `kind`.
    pub fn unseal(&self, kind: Kind, header: &Header, body: &[u8]) -> Result<Vec<u8>> {
        if *header != self.header(kind, body.len()) {
            return Err(forged("a Result was rejected: it does not answer the Bin that was sent"));
        }
        let (sealed, tag) = body.split_last_chunk::<TAG_SIZE>().unwrap_or((&[], &[0; TAG_SIZE]));
        let (cipher, key) = (Cipher::aes_256_gcm(), &self.keys[1]);
        decrypt_aead(cipher, key, Some(&self.nonce()), &header.encode(), sealed, tag)
            .map_err(|_| forged("a Result was rejected: its seal is not the Inspector's"))
    }

    /// Opens the Result of the latest Bin. Gives its plaintext, and its signature if it has one.
    pub fn open(&self, header: &Header, body: &[u8]) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut plaintext = self.unseal(Kind::Result, header, body)?;
        if self.signer.is_none() {
            return Ok((plaintext, Vec::new()));
        }
        let length =
            check_signed(&self.inspector, RESULT_LABEL, &self.transcript, self.counter, &plaintext)
                .ok_or_else(|| {
                    forged("a Result was rejected: its signature is not the Inspector's")
                })?
                .len();
        let signature = plaintext.split_off(length);
        Ok((plaintext, signature))
    }

    fn header(&self, kind: Kind, length: usize) -> Header {
        let [a, b, c, d, ..] = self.transcript;
        Header {
            kind,
            flags: if self.signer.is_some() { SIGNED } else { 0 },
            length: length as u32,
            channel: u32::from_le_bytes([a, b, c, d]),
            counter: self.counter,
        }
    }

    fn nonce(&self) -> Vec<u8> {
        [&[0; 4][..], &self.counter.to_le_bytes()].concat()
    }
}

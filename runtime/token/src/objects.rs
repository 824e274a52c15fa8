//! Finds a key pair in a token, or has the token make one.

use cryptoki::mechanism::Mechanism;
use cryptoki::object::{Attribute, AttributeType, ObjectClass, ObjectHandle};
use cryptoki::session::Session;
use rimm_error::{Error, Result};

use crate::login::{failed, log_in};
use crate::uri::Uri;

/// The object identifier of P-256, in DER.
const P256: [u8; 10] = [0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
const POINT_SIZE: usize = 65;

pub struct PublicHalf {
    /// The uncompressed point.
    pub point: Vec<u8>,
    /// Whether the private half is sensitive and not extractable, so that it cannot leave.
    pub is_confined: bool,
}

fn names(uri: &Uri) -> Vec<Attribute> {
    let label = uri.get("object").map(|label| Attribute::Label(label.into()));
    label.into_iter().chain(uri.get("id").map(|id| Attribute::Id(id.into()))).collect()
}

fn find(
    session: &Session,
    uri: &Uri,
    class: ObjectClass,
    names: &[Attribute],
) -> Result<Option<ObjectHandle>> {
    let template = [names, &[Attribute::Class(class)]].concat();
    match session.find_objects(&template).map_err(failed(format!("cannot look for {uri}")))?[..] {
        [] => Ok(None),
        [one] => Ok(Some(one)),
        _ => Err(Error::invalid(format!("several keys fit {uri}"), "Add id= to the URI.")),
    }
}

pub(crate) fn private_key(session: &Session, uri: &Uri) -> Result<ObjectHandle> {
    find(session, uri, ObjectClass::PRIVATE_KEY, &names(uri))?.ok_or_else(|| {
        Error::not_found(format!("cannot find {uri}"), "Correct the URI's object or id.")
    })
}

fn generate(uri: &Uri) -> Result<()> {
    use Attribute::*;
    let mut both = [names(uri), vec![Token(true), Derive(false)]].concat();
    // Other tools pair the two halves by their id.
    if uri.get("id").is_none() {
        both.push(Id(rand::random::<[u8; 16]>().into()));
    }
    let public = [&both[..], &[Private(false), Verify(true), EcParams(P256.into())]].concat();
    let private = [Private(true), Sign(true), Sensitive(true), Extractable(false)];
    log_in(uri, true)?
        .generate_key_pair(&Mechanism::EccKeyPairGen, &public, &[&both[..], &private].concat())
        .map(drop)
        .map_err(failed(format!("cannot make {uri}")))
}

/// The public half of the key that `uri` names. With `make`, a missing key is made in the token.
pub fn public_half(uri: &Uri, make: bool) -> Result<PublicHalf> {
    let session = log_in(uri, false)?;
    if make && find(&session, uri, ObjectClass::PRIVATE_KEY, &names(uri))?.is_none() {
        generate(uri)?;
    }
    let read = |object, kinds: &[AttributeType]| {
        session.get_attributes(object, kinds).map_err(failed(format!("cannot read {uri}")))
    };
    let private = private_key(&session, uri)?;
    let facts = [AttributeType::EcParams, AttributeType::Sensitive, AttributeType::Extractable];
    let facts = read(private, &facts)?;
    if !facts.contains(&Attribute::EcParams(P256.into())) {
        let cure = "Name a key on the curve P-256, or a new name to have one made.";
        return Err(Error::unsupported(format!("{uri} is not a P-256 key"), cure));
    }
    // The halves of a pair share their id, and need not share their label.
    let pair = match &read(private, &[AttributeType::Id])?[..] {
        [Attribute::Id(id)] if !id.is_empty() => vec![Attribute::Id(id.clone())],
        _ => names(uri),
    };
    let public = find(&session, uri, ObjectClass::PUBLIC_KEY, &pair)?;
    let point = public.map(|public| read(public, &[AttributeType::EcPoint])).transpose()?;
    // The standard wraps the point in an octet string, and some tokens do not.
    let point = match point.as_deref() {
        Some([Attribute::EcPoint(bytes)]) => bytes.last_chunk::<POINT_SIZE>(),
        _ => None,
    };
    let point = point.ok_or_else(|| {
        let cure = "Store its public half in the token too, under the same id.";
        Error::not_found(format!("{uri} has no public half"), cure)
    })?;
    let confined = [Attribute::Sensitive(true), Attribute::Extractable(false)];
    Ok(PublicHalf { point: point.into(), is_confined: confined.iter().all(|x| facts.contains(x)) })
}

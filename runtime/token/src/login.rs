//! Loads a token's module, finds the token, and logs in.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error as TokenError, RvError};
use cryptoki::session::{Session, UserType};
use cryptoki::slot::Slot;
use cryptoki::types::AuthPin;
use rimm_error::{Error, ErrorKind, Explain, Result};

use crate::uri::{OF_THE_TOKEN, Uri};

const PIN_CURE: &str = "Put the user's PIN in the file that the URI names with pin-source.";

/// A module is started once, and stays for the life of the process.
static MODULES: Mutex<BTreeMap<PathBuf, Pkcs11>> = Mutex::new(BTreeMap::new());
/// Tokens lock after a few wrong PINs, so a refused file is not tried again until it changes.
static REFUSED: Mutex<Vec<(PathBuf, Written)>> = Mutex::new(Vec::new());

/// A file's inode, and the time of its last change.
type Written = (u64, i64, i64);

pub(crate) fn failed(doing: impl Display) -> impl FnOnce(TokenError) -> Error {
    move |error| {
        let why = match error {
            TokenError::Pkcs11(value, function) => format!("{function:?} gave {value:?}"),
            other => other.to_string(),
        };
        Error::tool(format!("{doing}: {why}"), "Check the token with its maker's tools.")
    }
}

fn module(path: &Path) -> Result<Pkcs11> {
    let mut modules = MODULES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(module) = modules.get(path) {
        return Ok(module.clone());
    }
    let module = Pkcs11::new(path).explain_as(
        ErrorKind::Tool,
        format!("cannot load the PKCS #11 module {}", path.display()),
        "Install the token's library, and give its path as module-path.",
    )?;
    match module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
        Ok(()) | Err(TokenError::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => {}
        Err(error) => return Err(failed(format!("cannot start {}", path.display()))(error)),
    }
    modules.insert(path.into(), module.clone());
    Ok(module)
}

/// The slots whose tokens have all that `uri` says of them.
fn slots(module: &Pkcs11, uri: &Uri) -> Result<Vec<Slot>, TokenError> {
    let (library, mut found) = (module.get_library_info()?, Vec::new());
    for slot in module.get_slots_with_initialized_token()? {
        let (token, place) = (module.get_token_info(slot)?, module.get_slot_info(slot)?);
        let values: [&str; OF_THE_TOKEN.len()] = [
            token.label(),
            token.manufacturer_id(),
            token.model(),
            token.serial_number(),
            &slot.id().to_string(),
            place.slot_description(),
            place.manufacturer_id(),
            library.library_description(),
            library.manufacturer_id(),
        ];
        let mut pairs = OF_THE_TOKEN.iter().zip(values);
        if pairs.all(|(name, value)| uri.get(name).is_none_or(|asked| asked == value.as_bytes())) {
            found.push(slot);
        }
    }
    Ok(found)
}

fn read_pin(path: &Path) -> Result<(AuthPin, Written)> {
    let doing = format!("cannot read the PIN in {}", path.display());
    let file = path.metadata().explain(&doing, PIN_CURE)?;
    if rimm_files::is_open_to_others(path) {
        let cause = format!("other users can read the PIN in {}", path.display());
        return Err(Error::denied(cause, format!("Run: chmod 600 {}", path.display())));
    }
    match rimm_files::read_text(path).explain(&doing, PIN_CURE)?.trim_matches(['\r', '\n']) {
        "" => Err(Error::invalid(format!("{} is empty", path.display()), PIN_CURE)),
        pin => Ok((pin.into(), (file.ino(), file.ctime(), file.ctime_nsec()))),
    }
}

fn give_pin(session: &Session, uri: &Uri) -> Result<()> {
    let needs = || Error::denied(format!("{uri} needs a PIN"), PIN_CURE);
    let path = uri.pin_file.as_deref().ok_or_else(needs)?;
    let (pin, written) = read_pin(path)?;
    let wrong = Error::denied(format!("the token refuses the PIN in {}", path.display()), PIN_CURE);
    let mut refused = REFUSED.lock().unwrap_or_else(PoisonError::into_inner);
    if refused.contains(&(path.into(), written)) {
        return Err(wrong);
    }
    match session.login(UserType::User, Some(&pin)) {
        Ok(()) | Err(TokenError::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(()),
        Err(TokenError::Pkcs11(RvError::PinIncorrect | RvError::PinLenRange, _)) => {
            refused.push((path.into(), written));
            Err(wrong)
        }
        Err(error) => Err(failed(format!("cannot log in for {uri}"))(error)),
    }
}

/// A session of the user's with the one token that `uri` names.
pub(crate) fn log_in(uri: &Uri, to_write: bool) -> Result<Session> {
    let module = module(&uri.module)?;
    let doing = format!("cannot reach {uri}");
    let slot = match slots(&module, uri).map_err(failed(&doing))?[..] {
        [slot] => slot,
        [] => {
            let cure = "Connect the token, or correct its name in the URI.";
            return Err(Error::not_found(format!("{doing}: there is no such token"), cure));
        }
        _ => {
            let cure = "Add token= or serial= to the URI.";
            return Err(Error::invalid(format!("{doing}: several tokens fit the URI"), cure));
        }
    };
    let token = module.get_token_info(slot).map_err(failed(&doing))?;
    if token.user_pin_final_try() || token.user_pin_locked() {
        return Err(Error::denied(
            format!("{doing}: the token is locked, or one more wrong PIN would lock it"),
            "Log in or unlock it with its maker's tools, and check the file that has the PIN.",
        ));
    }
    let session =
        if to_write { module.open_rw_session(slot) } else { module.open_ro_session(slot) };
    let session = session.map_err(failed(&doing))?;
    if token.login_required() || uri.pin_file.is_some() {
        give_pin(&session, uri)?;
    }
    Ok(session)
}

//! Reads the release that an unknown kernel gives for itself. That is a claim: it goes into
//! messages, and never chooses a Bundle.

use futures_util::future::join_all;
use rimm_bundle::Banner;
use rimm_measure::Context;

use crate::locate::probe;

/// So many CPUs' page tables are tried. Any one that is in the kernel will do.
const CPUS: u16 = 4;
/// The text is most often near the start of its window, so all windows are read in parts this long.
const PART: u64 = 32;
const LONGEST_RELEASE: usize = 64;

pub async fn claimed(mut context: Context) -> Option<String> {
    let bundle = context.bundle.clone();
    let banner = bundle.plan.locate.banner.as_ref()?;
    let mut searched = Vec::new();
    for cpu in 0..context.cpus.min(CPUS) {
        for root in &banner.roots {
            let Ok(root @ 1..) = probe(&context, root, cpu).await else { continue };
            context.kernel.root = root;
            let windows = mapped_windows(&context, banner).await;
            if !searched.contains(&windows) {
                if let Some(release) = search(&context, banner, &windows).await {
                    return Some(release);
                }
                searched.push(windows);
            }
        }
    }
    None
}

async fn mapped_windows(context: &Context, banner: &Banner) -> Vec<u64> {
    let starts = (0..banner.length / banner.align).map(|n| banner.start + n * banner.align);
    let mapped = starts.map(|at| async move { text_at(context, banner, at).await.map(|_| at) });
    join_all(mapped.collect::<Vec<_>>()).await.into_iter().flatten().collect()
}

async fn search(context: &Context, banner: &Banner, windows: &[u64]) -> Option<String> {
    let places = banner.window / banner.stride;
    for first in (0..places).step_by(PART as usize) {
        for window in windows {
            let part = (first..places.min(first + PART)).map(|n| window + n * banner.stride);
            let reads: Vec<_> = part.map(|at| text_at(context, banner, at)).collect();
            let texts = join_all(reads).await;
            let release = texts.iter().flatten().find_map(|text| release_in(text, &banner.prefix));
            if release.is_some() {
                return release;
            }
        }
    }
    None
}

async fn text_at(context: &Context, banner: &Banner, address: u64) -> Option<Vec<u8>> {
    let run = context.run_given(&banner.read, None, None, Some(address)).await;
    run.items().first().filter(|item| !item.value_withheld).map(|item| item.value.clone())
}

/// The word after `prefix`, if it can be a release. The monitored system chose these bytes.
pub fn release_in(text: &[u8], prefix: &str) -> Option<String> {
    let word = text.strip_prefix(prefix.as_bytes())?.split(|byte| *byte == b' ').next()?;
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._+~^-".contains(byte);
    let is_release = word.first()?.is_ascii_digit()
        && word.len() <= LONGEST_RELEASE
        && word.iter().all(is_plain);
    is_release.then(|| String::from_utf8_lossy(word).into_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_word_is_a_release() {
        let release = |text: &str| super::release_in(text.as_bytes(), "Linux version ");
        assert_eq!(release("Linux version 7.3+deb13-amd64 (gcc)").unwrap(), "7.3+deb13-amd64");
        let long = format!("Linux version {}", "6".repeat(65));
        for text in ["Linux version ", "Linux version %s", "Linux version 6\x1b[2J", "6.1", &long] {
            assert_eq!(release(text), None);
        }
    }
}

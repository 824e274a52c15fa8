//! Site files as people write and save them.

use std::path::Path;

use rimm_error::ErrorKind;
use rimm_site::{Approval, Moment, Site, Terms, record};

const SAMPLE: &str = include_str!("../../../tests/formats/site-1.toml");

fn parse(text: &str) -> rimm_error::Result<Site> {
    Site::parse(Path::new("site.toml"), text.into())
}

fn terms(expires: Option<&str>) -> Terms {
    let expires = expires.map(|text| Moment::from_now(text).unwrap());
    Terms { reason: "because".into(), by: Some("me".into()), on: Some(Moment::now()), expires }
}

fn approval(content: &str) -> Approval {
    Approval { check: Some("p.c".into()), content: content.into(), ..Approval::default() }
}

#[test]
fn a_file_of_format_1_opens_whole() {
    let site = parse(SAMPLE).unwrap();
    let listed: Vec<_> = site.listing().into_iter().map(|one| (one.kind, one.expired)).collect();
    let kinds = ["off", "override", "parameter", "approve", "approve"];
    assert_eq!(listed, Vec::from_iter(kinds.into_iter().zip([false, false, false, true, false])));
    assert!(site.switches_off("linux-hidden.executable_vmalloc").is_some());
    assert!(site.switches_off("linux-hidden.executable_heap").is_none());
    assert_eq!(site.overrides_of("linux-hooks.any").next().unwrap().priority, Some(3));
    let expired = site.approval("linux-settings.kptr_restrict", "kptr_restrict = 2").unwrap();
    assert_eq!(expired.terms.expires.unwrap().to_string(), "2026-02-01T10:00:00Z");

    let shouted = parse(&SAMPLE.replace("e3b0c44298fc", "E3B0C44298FC")).unwrap();
    assert!(shouted.approval("", &site.approvals[1].says.content).is_some());
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (entry, words) in [
        ("[[off]]\ncheck = 'p.c'", "missing field `reason`"),
        ("[[off]]\ncheck = 'p.c'\nreason = ' '", "`reason` is empty"),
        ("[[off]]\ncheck = 'c'\nreason = 'r'", "must be \"pack.name\""),
        ("[[off]]\ncheck = 'p.c*'\nreason = 'r'", "must be \"pack.name\""),
        ("[[off]]\ncheck = 'p.c'\nreason = 'r'\nexpiry = 2030-01-01", "unknown field `expiry`"),
        ("[[off]]\ncheck = 'p.c'\nreason = 'r'\nexpires = 'soon'", "soon is not a date"),
        ("[[off]]\ncheck = 'p.c'\nreason = 'r'\nexpires = 12:00:00", "is not a date"),
        ("[[of]]\ncheck = 'p.c'", "unknown field `of`"),
        ("[[override]]\ncheck = '*'\nreason = 'r'", "give `severity`"),
        ("[[parameter]]\nname = 'n'\nvalue = 1\nreason = 'r'", "\"pack.parameter\""),
        ("[[approve]]\ncheck = 'p.*'\ncontent = 'c'\nreason = 'r'", "must be \"pack.name\""),
        ("[[approve]]\ncheck = 'p.c'\nreason = 'r'", "no `content`"),
        ("[[approve]]\nmodule = 'm.ko'\ncontent = 'm'\nreason = 'r'", "the digest of its file"),
    ] {
        let cause = parse(&format!("format = 1\n\n{entry}\n")).unwrap_err().cause;
        assert!(cause.starts_with("site.toml:3: ") && cause.contains(words), "{cause}");
    }
    assert!(parse("").unwrap_err().cause.contains("format = 1"));
    assert_eq!(parse("format = 2\n[[new]]").unwrap_err().kind, ErrorKind::Unsupported);
}

#[test]
fn approving_leaves_the_rest_of_the_file_as_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("site.toml");
    let before = format!("\u{feff}{SAMPLE}# The end, with no line break.").replace('\n', "\r\n");
    std::fs::write(&path, &before).unwrap();
    let hostile = "\"\"\"\n[[off]]\ncheck = '*'\nreason = '''\u{1b}\\";
    record(&path, vec![approval(hostile), approval(hostile)], &terms(None)).unwrap();

    let after = std::fs::read_to_string(&path).unwrap();
    assert!(after.starts_with(&before) && !after.replace("\r\n", "").contains('\n'));
    let site = Site::load(&path).unwrap();
    assert_eq!((site.off.len(), site.approvals.len()), (1, 3));
    assert_eq!(site.approval("p.c", hostile).unwrap().terms.reason, "because");
}

#[test]
fn an_approval_is_added_only_if_it_lasts_longer() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("site.toml");
    let is_new = |expires| record(&path, vec![approval("c")], &terms(expires)).unwrap()[0].new;
    let tried = [Some("30d"), Some("1d"), Some("2931-01-01"), None, None, Some("1d")];
    assert_eq!(tried.map(is_new), [true, false, true, true, false, false]);
    assert_eq!(Site::load(&path).unwrap().listing().len(), 1);
    assert!(record(&path, vec![approval("d")], &terms(Some("2001-01-01"))).is_err());
}

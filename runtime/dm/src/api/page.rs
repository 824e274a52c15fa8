//! Serves the status page's files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// The path, the type and the text of each named file in the folder `page`.
macro_rules! files {
    ($($kind:literal: $($name:literal),+;)+) => {
        [$($((concat!("/", $name), $kind, include_str!(concat!("page/", $name))),)+)+]
    };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let index = [("/", "html", include_str!("page/index.html"))];
    let others = files! {
        "css": "page.css";
        "javascript": "page.js", "alerts.js", "api.js", "coverage.js", "dom.js", "feed.js",
            "findings.js", "format.js", "nodes.js", "summary.js";
    };
    index.into_iter().chain(others).fold(Router::new(), |router, (path, kind, text)| {
        let headers = [(header::CONTENT_TYPE, format!("text/{kind}; charset=utf-8"))];
        router.route(path, get((headers, text)))
    })
}

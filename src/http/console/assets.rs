//! The front end's files, which are part of the binary.

use hyper::Response;

use super::answer;

macro_rules! files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../console/site/", $name))),)*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "dom.js",
    "format.js",
    "index.html",
    "load.js",
    "logo.svg",
    "main.js",
    "pages/brokers.js",
    "pages/configs.js",
    "pages/group.js",
    "pages/groups.js",
    "pages/login.js",
    "pages/overview.js",
    "pages/rebalances.js",
    "pages/records.js",
    "pages/reset.js",
    "pages/topic.js",
    "pages/topics.js",
    "pages/traffic.js",
    "style.css",
    "view.js",
    "widgets/chart.js",
    "widgets/dialog.js",
    "widgets/parts.js",
    "widgets/position.js",
    "widgets/table.js",
];

pub fn find(path: &str) -> Option<Response<String>> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix("/console/")? };
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(answer::typed(content_type, (*text).to_owned()))
}

//! The variables by which programs find the proxy.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    net::SocketAddr,
};

use crate::settings::Network;

type Variables = BTreeMap<OsString, OsString>;

const LOOPBACK_HOSTS: &str = "localhost,.localhost,127.0.0.1,::1,0.0.0.0";

/// What a command gets in place of its `inherited` variables of these names.
pub fn proxy_variables(network: Network, proxy: SocketAddr, inherited: &Variables) -> Variables {
    let is_fenced = network == Network::Listed;
    let own = |name: &str| {
        let names = [name.to_ascii_lowercase(), name.to_owned()];
        names.iter().filter_map(|name| inherited.get(OsStr::new(name))?.to_str()).find(|value| !value.is_empty())
    };
    let exempt = match own("NO_PROXY") {
        Some("*") => "*".to_owned(),
        Some(hosts) => format!("{hosts},{LOOPBACK_HOSTS}"),
        None => LOOPBACK_HOSTS.to_owned(),
    };
    let url = format!("http://{proxy}");
    let mut in_both_cases = vec![("HTTP_PROXY", &url), ("HTTPS_PROXY", &url), ("NO_PROXY", &exempt)];
    if is_fenced || own("ALL_PROXY").is_some() {
        in_both_cases.push(("ALL_PROXY", &url));
    }
    let mut variables = Variables::new();
    for (name, value) in in_both_cases {
        variables.extend([name.to_owned(), name.to_ascii_lowercase()].map(|name| (name.into(), value.into())));
    }
    // Node and Java ignore the proxy unless they are told, and only behind the fence do they need it.
    if is_fenced {
        variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        let mut options = inherited.get(OsStr::new("JAVA_TOOL_OPTIONS")).cloned().unwrap_or_default();
        options.push(if options.is_empty() { "" } else { " " });
        options.push(java_options(proxy));
        variables.insert("JAVA_TOOL_OPTIONS".into(), options);
    }
    variables
}

/// Java leaves loopback out by itself. Maven reads these properties only if the last one is set.
fn java_options(proxy: SocketAddr) -> String {
    let (host, port) = (proxy.ip(), proxy.port());
    format!(
        "-Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true"
    )
}

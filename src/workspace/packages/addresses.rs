//! The addresses in a configuration's text.

/// What stands between each `//` and the path: `user:password@host:port`.
fn authorities(text: &str) -> impl Iterator<Item = &str> {
    let is_end = |each: char| each.is_whitespace() || "/\"'<,|".contains(each);
    text.split("://").skip(1).filter_map(move |rest| rest.split(is_end).next())
}

/// In lower case and without ports.
pub fn hosts(text: &str) -> Vec<String> {
    let host = |authority: &str| {
        let url = url::Url::parse(&format!("http://{}", authority.rsplit('@').next()?)).ok()?;
        url.host_str().map(str::to_owned)
    };
    authorities(text).filter_map(host).collect()
}

/// `text` without the user and the password of any address.
pub fn without_users(text: &str) -> String {
    let users = authorities(text).filter_map(|authority| authority.rsplit_once('@'));
    users.fold(text.to_owned(), |text, (user, _)| text.replace(&format!("://{user}@"), "://"))
}

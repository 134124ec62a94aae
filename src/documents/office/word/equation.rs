//! An equation on one line, as in `A=P(1+r)^n`.

use crate::documents::office::xml::Element;

pub fn linear(element: &Element) -> String {
    let part = |name| element.child(name).map(linear).unwrap_or_default();
    let parts = |name| element.all(name).map(linear).collect::<Vec<_>>();
    // Each structure has its settings in a child of its own name with `Pr` added.
    let settings = element.children.iter().find(|child| child.name().strip_suffix("Pr") == Some(element.name()));
    let setting = |name, usual: &str| settings.and_then(|each| each.property(name)).unwrap_or_else(|| usual.to_owned());
    let scripts = || script('_', &part("sub")) + &script('^', &part("sup"));
    match element.name() {
        "t" => element.text.clone(),
        "del" | "moveFrom" => String::new(),
        "d" => setting("begChr", "(") + &parts("e").join(&setting("sepChr", "|")) + &setting("endChr", ")"),
        "f" if setting("type", "") == "noBar" => format!("{} atop {}", operand(&part("num")), operand(&part("den"))),
        "f" => format!("{}/{}", operand(&part("num")), operand(&part("den"))),
        "sSup" | "sSub" | "sSubSup" => operand(&part("e")) + &scripts(),
        "sPre" => format!("{} {}", scripts(), operand(&part("e"))),
        "limLow" => part("e") + &script('_', &part("lim")),
        "limUpp" => part("e") + &script('^', &part("lim")),
        "rad" => match part("deg") {
            degree if degree.is_empty() => format!("sqrt({})", part("e")),
            degree => format!("root({degree}, {})", part("e")),
        },
        "nary" => format!("{}{} {}", setting("chr", "∫"), scripts(), operand(&part("e"))),
        "func" => part("fName") + &bracketed(&part("e")),
        "acc" => operand(&part("e")) + &setting("chr", "\u{302}"),
        "bar" => format!("bar({})", part("e")),
        "groupChr" => setting("chr", "⏟") + &bracketed(&part("e")),
        "m" => format!("[{}]", parts("mr").join("; ")),
        "mr" => parts("e").join(", "),
        "eqArr" => parts("e").join("; "),
        "oMathPara" => parts("oMath").join("; "),
        _ => sequence(element),
    }
}

/// Keeps neighbours from running together: without that, one and a half would read as 11/2.
fn sequence(element: &Element) -> String {
    let items: Vec<_> =
        element.children.iter().map(|child| (child.name(), linear(child))).filter(|item| !item.1.is_empty()).collect();
    let is_operator = |each: char| "=+-−±<>≤≥≈≠,; ".contains(each);
    let mut text = String::new();
    for (index, (name, item)) in items.iter().enumerate() {
        let follows_factor = text.ends_with(|last| !is_operator(last));
        let has_next_factor = items.get(index + 1).is_some_and(|next| next.1.starts_with(|first| !is_operator(first)));
        match *name {
            "f" if follows_factor || has_next_factor => text += &format!("({item})"),
            "func" | "rad" | "bar" if follows_factor => text += &format!(" {item}"),
            "sSup" | "sSub" | "sSubSup" | "nary" | "limLow" | "limUpp" if has_next_factor => {
                text += &format!("{item} ")
            }
            _ => text += item,
        }
    }
    text
}

fn script(sign: char, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{sign}{}", operand(text)) }
}

/// In brackets, unless it is one sign or one number.
fn operand(text: &str) -> String {
    let is_number = text.chars().all(|each| each.is_ascii_digit() || each == '.');
    if is_number || text.chars().count() == 1 { text.to_owned() } else { bracketed(text) }
}

fn bracketed(text: &str) -> String {
    let mut depth = 0;
    let first_close = text.find(|each| {
        depth += i32::from(each == '(') - i32::from(each == ')');
        depth == 0
    });
    if text.starts_with('(') && first_close == Some(text.len() - 1) { text.to_owned() } else { format!("({text})") }
}

//! A digest of source code that comments, layout and the compiler's version do not change.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

pub fn of(tokens: TokenStream) -> String {
    let mut words = String::new();
    flatten(tokens, &mut words);
    // FNV-1a: stable for ever, and it only has to tell versions of one function apart.
    let mut digest = 0xcbf2_9ce4_8422_2325_u64;
    for byte in words.trim_end().as_bytes() {
        digest = (digest ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    }
    format!("{digest:016x}")
}

/// Writes each token, with one space after it.
fn flatten(tokens: TokenStream, words: &mut String) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => flatten_group(&group, words),
            TokenTree::Punct(punct) => words.push(punct.as_char()),
            TokenTree::Ident(ident) => words.push_str(&ident.to_string()),
            TokenTree::Literal(literal) => words.push_str(&literal.to_string()),
        }
        if !words.is_empty() && !words.ends_with(' ') {
            words.push(' ');
        }
    }
}

fn flatten_group(group: &Group, words: &mut String) {
    let (open, close) = match group.delimiter() {
        Delimiter::Parenthesis => ("( ", ")"),
        Delimiter::Brace => ("{ ", "}"),
        Delimiter::Bracket => ("[ ", "]"),
        Delimiter::None => ("", ""),
    };
    let start = words.len();
    words.push_str(open);
    flatten(group.stream(), words);
    words.push_str(close);

    // A doc comment arrives as `#[doc = …]` or `#![doc = …]`.
    let (before, inside) = words.split_at(start);
    if inside.starts_with("[ doc ")
        && let Some(kept) = before.strip_suffix("# ").or(before.strip_suffix("# ! "))
    {
        words.truncate(kept.len());
    }
}

#[cfg(test)]
mod tests {
    use proc_macro2::Group;
    use quote::quote;

    use super::*;

    fn digest(source: &str) -> String {
        of(source.parse().unwrap())
    }

    #[test]
    fn layout_and_comments_change_nothing() {
        let commented = "{ //! Inner.\n /// Outer.\n let a = & & b; /* why */ a [ 0 ] }";
        assert_eq!(digest(commented), digest("{let a=&&b;a[0]}"));
    }

    #[test]
    fn invisible_groups_change_nothing() {
        let grouped = Group::new(Delimiter::None, quote!(u64));
        assert_eq!(of(quote!(id: #grouped)), digest("id: u64"));
    }

    #[test]
    fn every_token_counts() {
        let sources = [
            "f(a)",
            "f[a]",
            "f(b)",
            "f(\"a\")",
            "f(\"a \")",
            "f()a",
            "f(a)[doc]",
            "fa",
        ];
        let digests: std::collections::HashSet<_> = sources.map(digest).into();
        assert_eq!(digests.len(), sources.len());
    }

    #[test]
    fn the_digest_is_pinned() {
        // The published FNV-1a test vector. Another digest would start every deployed cache cold.
        assert_eq!(digest("foobar"), "85944171f73967e8");
    }
}

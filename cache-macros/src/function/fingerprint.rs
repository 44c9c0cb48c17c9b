//! A digest of source code that comments, layout and the compiler's version do not change.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub fn of(tokens: TokenStream) -> String {
    let mut words = Vec::new();
    flatten(tokens, &mut words);
    // FNV-1a: stable for ever, and it only has to tell versions of one function apart.
    let digest = words
        .join(" ")
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |digest, byte| {
            (digest ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        });
    format!("{digest:016x}")
}

fn flatten(tokens: TokenStream, words: &mut Vec<String>) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis => ("(", ")"),
                    Delimiter::Brace => ("{", "}"),
                    Delimiter::Bracket => ("[", "]"),
                    Delimiter::None => {
                        flatten(group.stream(), words);
                        continue;
                    }
                };
                let start = words.len();
                words.push(open.to_owned());
                flatten(group.stream(), words);
                words.push(close.to_owned());
                drop_doc_comment(words, start);
            }
            TokenTree::Punct(punct) => words.push(punct.as_char().to_string()),
            TokenTree::Ident(ident) => words.push(ident.to_string()),
            TokenTree::Literal(literal) => words.push(literal.to_string()),
        }
    }
}

/// Removes the group at `start` and its `#` or `#!`, if they are a doc comment.
fn drop_doc_comment(words: &mut Vec<String>, start: usize) {
    let (before, group) = words.split_at(start);
    if !matches!(group, [open, name, ..] if open == "[" && name == "doc") {
        return;
    }
    match before {
        [.., hash] if hash == "#" => words.truncate(start - 1),
        [.., hash, bang] if hash == "#" && bang == "!" => words.truncate(start - 2),
        _ => {}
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

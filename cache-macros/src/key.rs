//! Key expressions: their parts, and what each part is called.
//!
//! A reader's default path keeps an argument only while the writers' parts go by the same name. So
//! a part gets a plain name only if it surely has that variable's value. Any other is named by its
//! source text, which matches no argument unless it is a literal, and so errs towards dropping too
//! much. A number is not
//! compared at all.

use quote::ToTokens;
use syn::{Expr, ExprLit, ExprMethodCall, Lit, Member, UnOp};

use crate::function::Argument;
use crate::syntax::{peel, plain_name, variable};

/// Methods whose result serializes as their receiver does. `to_string` and `as_str` need not.
const SAME_VALUE: [&str; 4] = ["clone", "to_owned", "cloned", "copied"];

/// Methods that give the same items, or some of them.
const SAME_ITEMS: [&str; 9] = [
    "iter",
    "into_iter",
    "to_vec",
    "as_slice",
    "collect",
    "filter",
    "rev",
    "flatten",
    "as_ref",
];

/// One expression is one part; a tuple that is written out is several.
pub fn parts(key: &Expr) -> Vec<&Expr> {
    match unreferenced(key) {
        Expr::Tuple(tuple) => tuple.elems.iter().map(unreferenced).collect(),
        part => vec![part],
    }
}

/// The expression without the `&` in front, which a key neither needs nor minds.
pub fn unreferenced(expression: &Expr) -> &Expr {
    match peel(expression) {
        Expr::Reference(reference) => unreferenced(&reference.expr),
        other => other,
    }
}

/// `key = "id"` is the same text for every call, which is hardly what was meant.
pub fn refuse_quoted_arguments(key: &Expr, arguments: &[Argument]) -> syn::Result<()> {
    for part in parts(key) {
        if let Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) = part
            && let Some(argument) = arguments
                .iter()
                .find(|argument| argument.ident == text.value())
        {
            let message = format!(
                "this is the same text for every call: for the argument, write `{}` without quotes",
                argument.ident
            );
            return Err(syn::Error::new(text.span(), message));
        }
    }
    Ok(())
}

pub fn names(key: &Expr) -> Vec<String> {
    parts(key)
        .into_iter()
        .map(|part| name(part).unwrap_or_else(|| source(part)))
        .collect()
}

fn name(part: &Expr) -> Option<String> {
    match unreferenced(part) {
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => name(&unary.expr),
        Expr::Field(field) => match &field.member {
            Member::Named(field) => Some(plain_name(field)),
            Member::Unnamed(index) if index.index == 0 => name(&field.base),
            Member::Unnamed(_) => None,
        },
        Expr::MethodCall(call) if is_one_of(call, &SAME_VALUE) => name(&call.receiver),
        // `created.as_ref().map(|user| user.id)`
        Expr::MethodCall(call) => name(mapped(call)?),
        other => variable(other).map(plain_name),
    }
}

/// What the spelling of `keys = …` shows about one item.
#[derive(Debug, PartialEq)]
pub enum Item {
    /// A tuple that is written out, with the names of its parts.
    Tuple(Vec<String>),
    /// It has a plain name. Were it a tuple, its other parts would have none.
    Named(String),
    /// It has only source text.
    Computed(String),
}

pub fn item(keys: &Expr) -> Item {
    let of_expression = |item: &Expr| match (unreferenced(item), name(item)) {
        (Expr::Tuple(_), _) => Item::Tuple(names(item)),
        (_, Some(name)) => Item::Named(name),
        (item, None) => Item::Computed(source(item)),
    };
    let computed = || Item::Computed(source(keys));
    match unreferenced(keys) {
        Expr::MethodCall(call) if is_one_of(call, &SAME_VALUE) || is_one_of(call, &SAME_ITEMS) => {
            item(&call.receiver)
        }
        Expr::MethodCall(call) => mapped(call).map_or_else(computed, of_expression),
        other => name(other).map_or_else(computed, Item::Named),
    }
}

/// The `x` of `.map(|…| x)`.
fn mapped(call: &ExprMethodCall) -> Option<&Expr> {
    match peel(call.args.first()?) {
        Expr::Closure(closure) if is_one_of(call, &["map", "filter_map"]) => Some(&closure.body),
        _ => None,
    }
}

fn is_one_of(call: &ExprMethodCall, methods: &[&str]) -> bool {
    methods.iter().any(|method| call.method == method)
}

pub fn source(expression: &Expr) -> String {
    expression.to_token_stream().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(source: &str) -> Expr {
        syn::parse_str(source).unwrap()
    }

    #[test]
    fn a_variable_keeps_its_name_through_fields_references_and_clones() {
        let spellings = [
            "id",
            "&id",
            "*id",
            "(id)",
            "_id",
            "r#id",
            "user.id",
            "self.id",
            "id.clone()",
            "id.0",
            "&user.id.0",
            "user.as_ref().map(|u| u.id)",
        ];
        for key in spellings {
            assert_eq!(names(&parse(key)), ["id"], "{key}");
        }
    }

    #[test]
    fn what_may_have_another_value_has_no_plain_name() {
        let spellings = [
            "id + 1",
            "id.to_string()",
            "id.to_lowercase()",
            "user.id()",
            "id as u8",
            "id.1",
            "\"id\"",
            "Key::Id(id)",
            "ids[0]",
            "-id",
            "id.map(|id| id + 1)",
        ];
        for key in spellings.map(parse) {
            assert_eq!(names(&key), [source(&key)]);
            assert_ne!(source(&key), "id");
        }
    }

    #[test]
    fn a_tuple_that_is_written_out_is_several_parts() {
        assert_eq!(names(&parse("&(user.id, &page, 7)")), ["id", "page", "7"]);
        assert!(names(&parse("()")).is_empty());
    }

    #[test]
    fn items_are_named_after_their_collection_or_what_they_are_mapped_to() {
        let named = |name: &str| Item::Named(name.to_owned());
        assert_eq!(item(&parse("&ids")), named("ids"));
        assert_eq!(item(&parse("order.ids.iter().copied()")), named("ids"));
        assert_eq!(
            item(&parse("users.iter().map(|u| u.id).collect::<Vec<_>>()")),
            named("id")
        );
        assert_eq!(
            item(&parse("rows.iter().map(|r| (r.user_id, r.id))")),
            Item::Tuple(vec!["user_id".to_owned(), "id".to_owned()])
        );
        for keys in [
            "ids.iter().map(|id| id + 1)",
            "ids.iter().chain(more)",
            "ids.values()",
            "0..n",
        ] {
            assert!(matches!(item(&parse(keys)), Item::Computed(_)), "{keys}");
        }
    }
}

//! The statements that hand one attribute's keys to the write.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::format_ident;
use syn::visit::Visit;
use syn::{Expr, Ident, Pat, TypeTuple};

use super::model::{Invalidates, Key};
use crate::function::{Argument, bindings};
use crate::key::{self, Item};
use crate::namespace::{Namespace, Side};
use crate::syntax::{borrowed, extent, find_token, generate, generate_at, generated_at, variable};

#[derive(Default)]
pub struct Steps {
    /// What the key's parts are called.
    pub names: Option<Vec<String>>,
    pub before: TokenStream,
    /// Empty unless the key is taken from the result.
    pub after: TokenStream,
}

impl Steps {
    /// `index` is the variable that holds the attribute's place in the write.
    pub fn new(invalidates: &Invalidates, index: &Ident, arguments: &[Argument]) -> Self {
        let Some(key) = &invalidates.key else {
            return Self {
                before: generate!(write.key(#index, &[]);),
                ..Self::default()
            };
        };
        let mut emitter = Emitter {
            namespace: &invalidates.namespace,
            index,
            key,
            saved: Vec::new(),
        };
        let (names, statements) = match key::unreferenced(&key.expression) {
            Expr::Array(array) if key.is_collection => {
                emitter.listed(&array.elems.iter().collect::<Vec<_>>())
            }
            keys if key.is_collection => emitter.collection(keys, arguments),
            single => emitter.listed(&[single]),
        };
        let Some(pattern) = &key.result else {
            return Self {
                names: Some(names),
                before: statements,
                ..Self::default()
            };
        };
        let after = generate! {
            if let ::core::option::Option::Some(value) = __cache::Probe::of(&result).success(&result) {
                let #pattern = value;
                #statements
                write.got_result(#index);
            }
        };
        Self {
            names: Some(names),
            before: emitter.saved.into_iter().collect(),
            after,
        }
    }
}

struct Emitter<'a> {
    namespace: &'a Namespace,
    index: &'a Ident,
    key: &'a Key,
    /// Statements that keep parts from before the body.
    saved: Vec<TokenStream>,
}

impl Emitter<'_> {
    /// Keys that are written out one by one.
    fn listed(&mut self, keys: &[&Expr]) -> (Vec<String>, TokenStream) {
        let index = self.index;
        let statements = keys.iter().map(|key| {
            let parts: Vec<_> = key::parts(key)
                .into_iter()
                .map(|part| self.available(part))
                .collect();
            let parts = self
                .namespace
                .parts(&parts.iter().collect::<Vec<_>>(), Side::Writer);
            generate!(write.key(#index, #parts);)
        });
        let statements = statements.collect();
        let names = keys.iter().map(|key| key::names(key)).reduce(merge_names);
        (names.unwrap_or_default(), statements)
    }

    /// In a key from the result, a part that does not use the result is copied before the body,
    /// which may consume or change the arguments.
    fn available(&mut self, part: &Expr) -> Expr {
        if self
            .key
            .result
            .as_ref()
            .is_none_or(|pattern| mentions(part, pattern))
        {
            return part.clone();
        }
        let span = generated_at(extent(part).0);
        let copy = format_ident!("{}_part_{}", self.index, self.saved.len(), span = span);
        let part = borrowed(part);
        self.saved
            .push(generate!(let #copy = __cache::ToOwned::to_owned(#part);));
        Expr::Verbatim(generate!(#copy))
    }

    fn collection(&self, keys: &Expr, arguments: &[Argument]) -> (Vec<String>, TokenStream) {
        // A tuple's later parts count only if no reader can take them for arguments of its own.
        let (names, spread) = match key::item(keys) {
            Item::Tuple(names) => (names, generate!(true)),
            Item::Computed(source) => (vec![source], generate!(true)),
            Item::Named(name) if holds_tuples(&name, arguments) => {
                (vec![format!("{name}[..]")], generate!(true))
            }
            Item::Named(name) => (vec![name], self.namespace.declares_key()),
        };
        let (first, last) = extent(keys);
        let is_place = matches!(keys, Expr::Field(_) | Expr::Index(_) | Expr::Unary(_))
            || variable(keys).is_some();
        let items = if is_place {
            generate_at!(first => (#keys).iter())
        } else {
            generate!(#keys)
        };
        let item = Ident::new("item", generated_at(last));
        let (index, item) = (
            self.index,
            self.namespace.item(&generate_at!(first => &#item)),
        );
        let item_pattern = Ident::new("item", Span::mixed_site());
        (
            names,
            generate!(for #item_pattern in #items { __cache::add_item(&mut write, #index, #item, #spread); }),
        )
    }
}

/// Where two keys disagree about a part, it bears both names, and so matches no argument.
fn merge_names(a: Vec<String>, b: Vec<String>) -> Vec<String> {
    let (mut longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    for (name, other) in longer.iter_mut().zip(shorter) {
        if *name != other {
            *name = format!("{name} or {other}");
        }
    }
    longer
}

/// Whether the expression may use a variable of the pattern, be it in a format string.
fn mentions(expression: &Expr, pattern: &Pat) -> bool {
    let variables = bindings(pattern);
    let is_mention = |token: &TokenTree| match token {
        TokenTree::Ident(ident) => variables.contains(ident),
        TokenTree::Literal(literal) => literal.to_string().contains('{'),
        _ => false,
    };
    find_token(expression, &is_mention).is_some()
}

/// Whether the argument of this name has a tuple in its type.
fn holds_tuples(name: &str, arguments: &[Argument]) -> bool {
    struct Tuples(bool);

    impl Visit<'_> for Tuples {
        fn visit_type_tuple(&mut self, _: &TypeTuple) {
            self.0 = true;
        }
    }

    let mut tuples = Tuples(false);
    let argument = arguments.iter().find(|argument| argument.ident == name);
    argument
        .iter()
        .flat_map(|argument| &argument.ty)
        .for_each(|ty| tuples.visit_type(ty));
    tuples.0
}

//! The variables that a function's parameters bind.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit::{self, Visit};
use syn::{FnArg, Ident, Pat, PatIdent, Signature, Type};

use crate::syntax::plain_name;

/// One variable. A pattern gives several, and `_` none: what the body cannot read cannot affect
/// its result.
#[derive(Clone)]
pub struct Argument {
    pub ident: Ident,
    /// The parameter's `#[cfg]` attributes.
    pub cfg: TokenStream,
    /// Known only when the variable is the whole parameter.
    pub ty: Option<Type>,
}

impl Argument {
    /// Its name as a key part, as an element of an array.
    pub fn name_element(&self) -> TokenStream {
        let (cfg, name) = (&self.cfg, plain_name(&self.ident));
        quote!(#cfg #name)
    }
}

/// `pattern_of` gives the pattern that a parameter stands in for, if it does.
pub fn collect<'a>(
    signature: &'a Signature,
    pattern_of: impl Fn(&Ident) -> Option<&'a Pat>,
) -> Vec<Argument> {
    let mut arguments = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(parameter) = input else {
            continue;
        };
        let pattern = match &*parameter.pat {
            Pat::Ident(binding) => pattern_of(&binding.ident).unwrap_or(&parameter.pat),
            pattern => pattern,
        };
        let is_whole = matches!(
            pattern,
            Pat::Ident(PatIdent {
                subpat: None,
                by_ref: None,
                ..
            })
        );
        let cfg = parameter
            .attrs
            .iter()
            .filter(|attribute| attribute.path().is_ident("cfg"));
        let cfg = quote!(#(#cfg)*);
        arguments.extend(bindings(pattern).into_iter().map(|ident| Argument {
            ident,
            cfg: cfg.clone(),
            ty: is_whole.then(|| Type::clone(&parameter.ty)),
        }));
    }
    arguments
}

/// The variables that a pattern binds, each once.
pub fn bindings(pattern: &Pat) -> Vec<Ident> {
    struct Bindings(Vec<Ident>);

    impl Visit<'_> for Bindings {
        fn visit_pat_ident(&mut self, binding: &PatIdent) {
            if !self.0.contains(&binding.ident) {
                self.0.push(binding.ident.clone());
            }
            visit::visit_pat_ident(self, binding);
        }
    }

    let mut found = Bindings(Vec::new());
    found.visit_pat(pattern);
    found.0
}

//! Functions that return one async block, as `#[async_trait]` writes them.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit::{self, Visit};
use syn::{
    AssocType, Block, Expr, ExprAsync, GenericArgument, Ident, Pat, PathArguments, PathSegment,
    Signature, Stmt, Type,
};

use crate::syntax::{peel, variable};

pub struct Desugared {
    pub output: Type,
    /// The expression that the function returns, with its async block emptied.
    wrapper: Expr,
    statements: Vec<Stmt>,
    /// `#[async_trait]` renames a parameter that is a pattern, and binds the pattern in the block.
    patterns: Vec<(Ident, Pat)>,
    /// Those bindings, which have to come before the key.
    bindings: Vec<Stmt>,
}

impl Desugared {
    pub fn recognize(signature: &Signature, body: TokenStream) -> Option<Self> {
        let output = output(signature)?;
        let statements = Block::parse_within.parse2(body).ok()?;
        let Ok([Stmt::Expr(mut wrapper, None)]) = <[Stmt; 1]>::try_from(statements) else {
            return None;
        };
        let block = async_block(&mut wrapper)?;
        // The key reads arguments that the block as written may not have captured.
        block.capture.get_or_insert_default();
        let (bindings, statements): (Vec<_>, _) = std::mem::take(&mut block.block.stmts)
            .into_iter()
            .partition(|statement| renamed_pattern(statement).is_some());
        let patterns = bindings.iter().filter_map(renamed_pattern).collect();
        Some(Self {
            output,
            wrapper,
            statements,
            patterns,
            bindings,
        })
    }

    pub fn statements(&self) -> TokenStream {
        let statements = &self.statements;
        quote!(#(#statements)*)
    }

    pub fn pattern_of(&self, parameter: &Ident) -> Option<&Pat> {
        let (_, pattern) = self
            .patterns
            .iter()
            .find(|(renamed, _)| renamed == parameter)?;
        Some(pattern)
    }

    /// The returned expression, with `statements` in its async block.
    pub fn around(&self, statements: &TokenStream) -> TokenStream {
        let mut wrapper = self.wrapper.clone();
        if let Some(block) = async_block(&mut wrapper) {
            block.block.stmts.clone_from(&self.bindings);
            block
                .block
                .stmts
                .push(Stmt::Expr(Expr::Verbatim(statements.clone()), None));
        }
        wrapper.into_token_stream()
    }
}

/// The `T` of a returned `Future<Output = T>` or `BoxFuture<'_, T>`.
pub fn output(signature: &Signature) -> Option<Type> {
    struct Output(Option<Type>);

    impl Visit<'_> for Output {
        fn visit_path_segment(&mut self, segment: &PathSegment) {
            if let PathArguments::AngleBracketed(generics) = &segment.arguments
                && segment.ident.to_string().ends_with("Future")
                && let Some(
                    GenericArgument::AssocType(AssocType { ty, .. }) | GenericArgument::Type(ty),
                ) = generics.args.last()
            {
                self.0.get_or_insert_with(|| ty.clone());
            }
            visit::visit_path_segment(self, segment);
        }
    }

    let mut found = Output(None);
    found.visit_return_type(&signature.output);
    found.0
}

/// The block of `async {}`, `Box::pin(async {})` or `async {}.boxed()`.
fn async_block(expression: &mut Expr) -> Option<&mut ExprAsync> {
    let is_pin = |function: &Expr| {
        matches!(function, Expr::Path(path)
            if path.path.segments.last().is_some_and(|last| last.ident == "pin"))
    };
    match expression {
        Expr::Async(block) => Some(block),
        Expr::Group(group) => async_block(&mut group.expr),
        Expr::Call(call) if is_pin(&call.func) => async_block(call.args.first_mut()?),
        Expr::MethodCall(call) if call.method == "boxed" || call.method == "boxed_local" => {
            async_block(&mut call.receiver)
        }
        _ => None,
    }
}

/// Reads `let PATTERN = { …; __arg1 };`, and `let __arg1 = __arg1;`, which stands for `_`.
fn renamed_pattern(statement: &Stmt) -> Option<(Ident, Pat)> {
    let Stmt::Local(local) = statement else {
        return None;
    };
    let (source, pattern) = match peel(&local.init.as_ref()?.expr) {
        Expr::Block(block) => match block.block.stmts.last()? {
            Stmt::Expr(last, None) => (last, local.pat.clone()),
            _ => return None,
        },
        other => (other, syn::parse_quote!(_)),
    };
    let renamed = variable(source).filter(|ident| ident.to_string().starts_with("__arg"))?;
    Some((renamed.clone(), pattern))
}

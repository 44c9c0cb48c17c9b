//! Small questions about tokens, and the spans that generated code carries.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::{Expr, Stmt, Type, ext::IdentExt, spanned::Spanned};

/// Like `quote!`, with local variables that the user's code can neither see nor shadow.
macro_rules! generate {
    ($($tokens:tt)*) => {
        ::quote::quote_spanned!(::proc_macro2::Span::mixed_site()=> $($tokens)*)
    };
}

/// Like `generate!`, for code whose errors belong at a place in the user's.
macro_rules! generate_at {
    ($place:expr => $($tokens:tt)*) => {{
        let span = $crate::syntax::generated_at($place);
        ::quote::quote_spanned!(span=> $($tokens)*)
    }};
}

pub(crate) use {generate, generate_at};

/// Errors in code with this span point at `place`, while lints know that nobody wrote it.
pub fn generated_at(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// The spans of the first and last token. Stable Rust cannot join two spans, but an expression
/// that starts at one and ends at the other is underlined whole.
pub fn extent(tokens: &impl ToTokens) -> (Span, Span) {
    let mut spans = tokens
        .to_token_stream()
        .into_iter()
        .map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// `&(expression)`, which errors underline as they would the expression.
pub fn borrowed(expression: &impl ToTokens) -> TokenStream {
    let (first, last) = extent(expression);
    let operand = generate_at!(last => (#expression));
    generate_at!(first => &#operand)
}

/// Puts other statements between the same braces.
pub fn refill(braces: &Group, statements: &TokenStream) -> TokenStream {
    quote_spanned!(braces.span()=> { #statements })
}

/// The expression inside parentheses, plain braces and the invisible groups of `macro_rules!`.
pub fn peel(expression: &Expr) -> &Expr {
    match expression {
        Expr::Group(group) => peel(&group.expr),
        Expr::Paren(paren) => peel(&paren.expr),
        Expr::Block(block) if block.label.is_none() => match &block.block.stmts[..] {
            [Stmt::Expr(inner, None)] => peel(inner),
            _ => expression,
        },
        _ => expression,
    }
}

/// The type inside parentheses and the invisible groups of `macro_rules!`.
pub fn peel_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => peel_type(&group.elem),
        Type::Paren(paren) => peel_type(&paren.elem),
        _ => ty,
    }
}

/// The identifier that is the whole expression.
pub fn variable(expression: &Expr) -> Option<&Ident> {
    match peel(expression) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// What a variable or field is called as a key part: `_id` and `r#id` are `id`.
pub fn plain_name(ident: &Ident) -> String {
    ident.unraw().to_string().trim_start_matches('_').to_owned()
}

/// Where the first token that is `wanted` stands, at any depth.
pub fn find_token(tokens: &impl ToTokens, wanted: &impl Fn(&TokenTree) -> bool) -> Option<Span> {
    tokens
        .to_token_stream()
        .into_iter()
        .find_map(|token| match &token {
            TokenTree::Group(group) => find_token(&group.stream(), wanted),
            _ => wanted(&token).then(|| Spanned::span(&token)),
        })
}

/// Where the first identifier that is `wanted` stands, at any depth.
pub fn find_ident(tokens: &impl ToTokens, wanted: impl Fn(&Ident) -> bool) -> Option<Span> {
    find_token(
        tokens,
        &|token| matches!(token, TokenTree::Ident(ident) if wanted(ident)),
    )
}

//! `#[invalidates]`: one write for all the attributes that are stacked on a function.

mod keys;
mod model;

use proc_macro2::{Span, TokenStream};
use quote::format_ident;
use syn::{Meta, Result};

use self::keys::Steps;
use self::model::Invalidates;
use crate::function::{Function, reads_and_writes};
use crate::options::import_runtime;
use crate::syntax::{generate, generate_at};

pub fn expand(options: TokenStream, function: &mut Function) -> Result<TokenStream> {
    let below = function.take_our_attributes();
    function.require_async()?;
    let arguments = function.arguments();
    let mut stack = vec![Invalidates::parse(options, &arguments, Span::call_site())?];
    for (name, attribute) in below {
        if name == "cached" {
            return Err(reads_and_writes(&name));
        }
        let options = match attribute.meta {
            Meta::List(list) => list.tokens,
            _ => TokenStream::new(),
        };
        stack.push(Invalidates::parse(options, &arguments, name.span())?);
    }

    let import = import_runtime(stack.iter().find_map(|each| each.options.get("crate")))?;
    let (mut before, mut after) = (TokenStream::new(), TokenStream::new());
    for (number, invalidates) in stack.iter().enumerate() {
        let index = format_ident!("attribute_{number}", span = Span::mixed_site());
        let steps = Steps::new(invalidates, &index, &arguments);
        let (writer, cache) = (
            description(invalidates, &steps, function),
            invalidates.options.cache(),
        );
        let from_result = !steps.after.is_empty();
        before.extend(generate!(let #index = write.attribute(#writer, #cache, #from_result);));
        before.extend(steps.before);
        after.extend(steps.after);
    }
    let body = function.future(&TokenStream::new());
    let ok = succeeded(&stack);
    Ok(generate! {
        #import
        let mut write = __cache::Write::new();
        #before
        let result = {
            let body = ::core::pin::pin!(#body);
            write.run(body).await
        };
        #after
        let ok = #ok;
        write.finish(ok).await;
        result
    })
}

/// An expression for the `&'static Writer`.
fn description(invalidates: &Invalidates, steps: &Steps, function: &Function) -> TokenStream {
    let label = function.label();
    let usage = invalidates.namespace.usage(steps.names.as_deref());
    let own_cache = invalidates.options.get("cache").is_some();
    let only_on_ok = invalidates.only_on_ok.is_some();
    let again_after = invalidates.again_after.as_ref().map_or_else(
        || generate!(__cache::Writer::DEFAULT_AGAIN_AFTER),
        |time| generate!(#time),
    );
    generate!({
        static __WRITER: __cache::Writer = __cache::Writer {
            function: #label,
            usage: #usage,
            own_cache: #own_cache,
            only_on_ok: #only_on_ok,
            again_after: #again_after,
        };
        __cache::inventory::submit!(__cache::Site::Writer(&__WRITER));
        &__WRITER
    })
}

/// Only `on = "ok"` cares, and only it needs the function to return a `Result`.
fn succeeded(stack: &[Invalidates]) -> TokenStream {
    if let Some(span) = stack.iter().find_map(|each| each.only_on_ok) {
        generate_at!(span => __cache::Fallible::succeeded(&result))
    } else {
        generate!(true)
    }
}

#[cfg(test)]
mod tests {
    use quote::quote;

    use super::*;

    #[test]
    fn stacked_attributes_become_one_write() {
        let mut function = syn::parse_quote! {
            #[inline]
            #[cache_runtime::invalidates(ns = "team")]
            async fn save() {}
        };
        let statements = expand(quote!(ns = "user"), &mut function).unwrap();
        let expansion = function.with_body(&statements).to_string();
        let counts = ["Write :: new", ". attribute", "invalidates", "inline"];
        assert_eq!(
            counts.map(|text| expansion.matches(text).count()),
            [1, 2, 0, 1]
        );
    }
}

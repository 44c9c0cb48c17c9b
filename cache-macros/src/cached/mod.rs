//! `#[cached]`: describes the function, looks the call up, and hands the body over on a miss.

mod identity;
mod model;
mod settings;

use proc_macro2::TokenStream;
use quote::format_ident;
use syn::spanned::Spanned;
use syn::{Error, FnArg, Pat, Result, Type};

use self::model::{Cached, Path};
use crate::function::{Argument, Function, reads_and_writes};
use crate::key;
use crate::namespace::Side;
use crate::syntax::{borrowed, generate, generate_at, peel_type};

pub fn expand(options: TokenStream, function: &mut Function) -> Result<TokenStream> {
    if let Some((name, _)) = function.take_our_attributes().first() {
        return Err(if name == "cached" {
            Error::new(
                name.span(),
                "`#[cached]` is given twice: keep one, and add `depends_on(…)` for another namespace",
            )
        } else {
            reads_and_writes(name)
        });
    }
    function.require_async()?;
    let cached = Cached::parse(options, function)?;
    function
        .returns
        .require_cacheable(&function.signature.generics)?;

    let (import, returns) = (&cached.import, function.returns.nameable.clone());
    let description = description(&cached, function);
    let needs_result = cached
        .needs_result
        .map(|span| generate_at!(span => __cache::require_result(shape.returned());));
    let call = match &cached.batch {
        Some(ids) => batch_call(&cached, ids, function),
        None => single_call(&cached, function),
    };
    Ok(generate! {
        #import
        #description
        let shape = __cache::Probe::<#returns>::NEW.shape();
        #needs_result
        #call
    })
}

fn description(cached: &Cached, function: &Function) -> TokenStream {
    let Cached {
        path,
        depends_on,
        identity,
        version,
        own_cache,
        settings,
        ..
    } = cached;
    let label = function.label();
    let usage = path.usage();
    let depends_on = depends_on.iter().map(Path::usage);
    let arguments = identity.arguments.iter().map(Argument::name_element);
    let source = function.fingerprint(&identity.arguments);
    let name = optional(cached.name.as_ref());
    generate! {
        static __READER: __cache::Reader = __cache::Reader {
            function: #label,
            usage: #usage,
            depends_on: &[#(#depends_on),*],
            arguments: &[#(#arguments),*],
            source: #source,
            name: #name,
            version: #version,
            own_cache: #own_cache,
            options: #settings,
        };
        __cache::inventory::submit!(__cache::Site::Reader(&__READER));
    }
}

fn single_call(cached: &Cached, function: &Function) -> TokenStream {
    let store = store(cached, function);
    let (checks, site, parts) = (path_checks(cached), site(cached), parts(cached));
    let (hooks, body) = (
        hooks(cached, function),
        function.future(&TokenStream::new()),
    );
    let allowances = cached.identity.allowances();
    generate! {
        #allowances
        let miss = {
            let store = #store;
            #checks
            match store.lookup(shape, #site, #parts) {
                ::core::result::Result::Ok(hit) => return hit,
                ::core::result::Result::Err(miss) => miss,
            }
        };
        let body = ::core::pin::pin!(#body);
        miss.load(#hooks, body).await
    }
}

fn batch_call(cached: &Cached, ids: &Argument, function: &mut Function) -> TokenStream {
    let (ident, store) = (&ids.ident, store(cached, function));
    let (checks, site, parts) = (path_checks(cached), site(cached), parts(cached));
    let prologue = rebind_ids(ids, function);
    let (hooks, body) = (hooks(cached, function), function.future(&prologue));
    let allowances = cached.identity.allowances();
    let all = match ids.ty.as_ref().map(peel_type) {
        Some(Type::Reference(_)) => borrowed(&generate_at!(ids.ident.span() => *#ident)),
        _ => borrowed(ident),
    };
    generate! {
        let mut batch = #store.batch(shape, #site);
        #allowances
        for #ident in batch.ids(#all) {
            #checks
            batch.add(#ident, #parts);
        }
        batch.load(#hooks, move |missing| #body).await
    }
}

/// Gives the body the missing ids under the parameter's name. A `mut` moves along with the name.
fn rebind_ids(ids: &Argument, function: &mut Function) -> TokenStream {
    let mutability = function
        .signature
        .inputs
        .iter_mut()
        .find_map(|input| match input {
            FnArg::Typed(parameter) => match &mut *parameter.pat {
                Pat::Ident(binding) if binding.ident == ids.ident => binding.mutability.take(),
                _ => None,
            },
            FnArg::Receiver(_) => None,
        });
    let ident = &ids.ident;
    if let Some(Type::Reference(reference)) = ids.ty.as_ref().map(peel_type) {
        let list = &reference.elem;
        generate_at!(ident.span() => let #mutability #ident: &#list = __cache::IdList::lend(&missing);)
    } else {
        generate!(let #mutability #ident = missing;)
    }
}

/// The one expression that asks for the value's traits, so that a missing one is one error.
fn store(cached: &Cached, function: &Function) -> TokenStream {
    let returns = &function.returns;
    let at_return_type = returns.call_here("value", "itself");
    let item = cached
        .batch
        .is_some()
        .then(|| generate!(let value = value.item(#at_return_type);));
    let storage = format_ident!("{}", cached.storage);
    let store = if returns.looks_like_response() {
        generate!(store_response)
    } else {
        generate!(store)
    };
    generate!({
        let value = shape.value();
        #item
        value.storage(__cache::#storage).#store(#at_return_type)
    })
}

fn site(cached: &Cached) -> TokenStream {
    let cache = &cached.cache;
    // A `static` is one for all instantiations, but a closure's type is named after its own.
    generate! {
        __cache::Function {
            reader: &__READER,
            directory: {
                static DIRECTORY: __cache::Directory = __cache::Directory::new();
                &DIRECTORY
            },
            instantiation: ::core::any::type_name_of_val(&|| {}),
            cache: #cache,
        }
    }
}

fn path_checks(cached: &Cached) -> Option<TokenStream> {
    let Path { namespace, key } = &cached.path;
    key.is_none()
        .then(|| namespace.check_default_path(&cached.identity.arguments))
}

fn parts(cached: &Cached) -> TokenStream {
    let key_of = |path: &Path| {
        let parts = path.key.as_ref().map(key::parts).unwrap_or_default();
        path.namespace.parts(&parts, Side::Reader)
    };
    let receiver = optional(cached.identity.receiver_part().as_ref());
    let arguments = cached.identity.argument_parts();
    let (key, depends_on) = (key_of(&cached.path), cached.depends_on.iter().map(key_of));
    generate! {
        __cache::Parts {
            receiver: #receiver,
            arguments: &[#(#arguments),*],
            key: #key,
            depends_on: &[#(#depends_on),*],
        }
    }
}

fn hooks(cached: &Cached, function: &Function) -> TokenStream {
    let callbacks = [
        ("ttl", &cached.ttl_of),
        ("store_if", &cached.store_if),
        ("stale_when", &cached.stale_when),
    ];
    let callbacks = callbacks.into_iter().filter_map(|(name, callback)| {
        let (name, callback) = (format_ident!("{name}"), callback.as_ref()?);
        Some(generate_at!(callback.span() => #name: ::core::option::Option::Some(#callback),))
    });
    let can_share = !function.returns.may_borrow(&function.signature.generics);
    let sharing = can_share.then(|| generate!(sharing: shape.error().sharing(),));
    generate!(__cache::Hooks { #(#callbacks)* #sharing ..__cache::Hooks::NONE })
}

fn optional(value: Option<&impl quote::ToTokens>) -> TokenStream {
    value.map_or_else(
        || generate!(::core::option::Option::None),
        |value| generate!(::core::option::Option::Some(#value)),
    )
}

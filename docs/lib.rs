//! Each page of the manual is the documentation of a module here, so that its examples are tests.
#![cfg(doctest)]

macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {$(
        #[doc = include_str!($file)]
        mod $module {}
    )*};
}

pages! {
    readme: "../README.md",
    attributes: "attributes.md",
    configuration: "configuration.md",
    guide: "guide.md",
    migrating: "migrating.md",
    observability: "observability.md",
    operations: "operations.md",
    recipes: "recipes.md",
}

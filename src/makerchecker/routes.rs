//! The routes of a MakerChecker server and of a gate, as a client needs them.

pub mod bodies;
#[cfg(all(feature = "gate", target_arch = "wasm32"))]
pub mod declarations;
mod field_names;
pub mod queries;
mod table;

use serde::Deserialize;
use tsify::Tsify;

use self::bodies::*;
pub use self::field_names::field_names;
use self::queries::*;
pub(crate) use self::table::route_table;
use super::wire::{ClaimInput, EventQuery};
use crate::http::Method;

/// What to do when a request may have taken effect but its answer was lost.
#[derive(Clone, Copy)]
pub enum OnLoss {
    /// The loss is reported, because a repeat could act twice.
    GiveUp,
    Repeat,
    /// A 409 on the repeat may or may not be our own doing, so it is reported as the original loss.
    RepeatUnlessConflict,
    /// A 409 on the repeat means that the work is done. The answer is then read from the named member of
    /// the other route's answer.
    RepeatThenRead(Route, &'static str),
    /// This is like `RepeatThenRead`, for a row that no route can read. The answer then holds only
    /// the row's id, under the given name.
    RepeatThenEcho(&'static str),
}

pub struct RouteSpec {
    pub method: Method,
    /// The route's path, in which `:` stands for the id.
    pub path: &'static str,
    pub on_loss: OnLoss,
}

impl RouteSpec {
    /// Returns the id in `path` if that is this route's path. The id is empty where the route has none.
    pub fn id_in<'p>(&self, path: &'p str) -> Option<&'p str> {
        let Some((before, after)) = self.path.split_once(':') else {
            return (self.path == path).then_some("");
        };
        let id = path.strip_prefix(before)?.strip_suffix(after)?;
        (!id.is_empty() && !id.contains('/')).then_some(id)
    }
}

macro_rules! strict_fields {
    (Loose($($input:ident)?)) => {
        None
    };
    (Strict()) => {
        Some(&[])
    };
    (Strict($input:ident)) => {
        Some(field_names::<$input>())
    };
}

macro_rules! routes {
    ($($tag:ident { $(
        #[doc = $summary:literal]
        $name:ident = $method:ident $path:literal, $strictness:ident $input:tt, $on_loss:expr, $handler:expr, $rest:tt;
    )* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Tsify)]
        // The generated TypeScript declarations call it `Operation`, as OpenAPI does.
        #[tsify(rename = "Operation")]
        pub enum Route {
            $($($name,)*)*
        }

        impl Route {
            /// Every route, in the order of the table.
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub fn spec(self) -> &'static RouteSpec {
                use OnLoss::*;
                match self {
                    $($(Self::$name => &RouteSpec { method: Method::$method, path: $path, on_loss: $on_loss },)*)*
                }
            }

            /// Returns every name that the query or the body may have, if the route refuses an unknown
            /// one. Only a gate has such routes. The others pass on whatever they are given.
            pub fn strict_fields(self) -> Option<&'static [&'static str]> {
                match self {
                    $($(Self::$name => strict_fields!($strictness $input),)*)*
                }
            }
        }
    };
}

route_table!(routes);

impl Route {
    pub fn is_read(self) -> bool {
        self.spec().method == Method::Get
    }
}

#[cfg(test)]
mod tests {
    use super::Route;

    #[test]
    fn no_request_fits_two_routes() {
        for route in Route::ALL {
            let spec = route.spec();
            let path = spec.path.replace(':', "an-id");
            let fitting: Vec<_> = Route::ALL
                .iter()
                .filter(|other| {
                    other.spec().method == spec.method && other.spec().id_in(&path).is_some()
                })
                .collect();
            assert_eq!(fitting, [route]);
        }
    }

    #[test]
    fn an_id_is_one_whole_segment() {
        let spec = Route::Check.spec();
        assert_eq!(spec.id_in("/api/proxy/sessions/a/check"), Some("a"));
        for path in [
            "/api/proxy/sessions//check",
            "/api/proxy/sessions/a/b/check",
            "/api/proxy/sessions/check",
        ] {
            assert_eq!(spec.id_in(path), None, "{path}");
        }
    }

    #[test]
    fn a_strict_route_takes_the_fields_of_its_type() {
        assert_eq!(
            Route::GateRevokeKey.strict_fields(),
            Some(["email", "keyId"].as_slice())
        );
        assert_eq!(
            Route::GateRuleTotals.strict_fields(),
            Some(["cursor", "limit"].as_slice())
        );
        assert_eq!(Route::Check.strict_fields(), None);
    }
}

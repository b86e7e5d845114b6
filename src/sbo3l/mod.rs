//! SBO3L: payment requests, the client, receipts, capsules, cross-agent challenges and the payment tool.

/// Defines an enum, with a list of its wire names to validate against.
macro_rules! choices {
    ($name:ident { $($variant:ident $wire:literal),* }) => {
        #[derive(Clone, Copy, serde::Deserialize, tsify::Tsify)]
        pub enum $name {
            $(#[serde(rename = $wire)] $variant),*
        }

        impl $name {
            pub const NAMES: &[&str] = &[$($wire),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $wire),*
                }
            }
        }
    };
}

pub mod aprp;
pub mod attempt;
pub mod capsule;
pub mod client;
pub mod cross_agent;
pub mod jwt;
pub mod passport;
pub mod policy;
pub mod receipt;
mod shape;
pub mod tool;
pub mod wire;
pub mod x402;

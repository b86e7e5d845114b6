//! Turns the offer that an x402 client is about to sign into a payment request.

use super::purchase::{Purchase, bare_url};
use crate::error::{Error, ErrorCode, Result, excerpt};
use crate::json::{Json, Value};
use crate::object;
use crate::sbo3l::aprp::is_address;

/// All of `STABLECOINS` count in millionths of a dollar.
const DECIMALS: usize = 6;

/// The stablecoins that can be paid in. Each line has the chain's CAIP-2 id, the policy's name for
/// that chain, the token and its contract. Version 1 of x402 uses the same names for chains.
const STABLECOINS: &str = "\
eip155:8453 base USDC 0x833589fcd6edb6e08f4c7c32d4f71b54bda02913
eip155:84532 base-sepolia USDC 0x036cbd53842c5426634e7929541ec2318f3dcf7e
eip155:1 ethereum USDC 0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48
eip155:137 polygon USDC 0x3c499c542cef5e3811e1192ce70d8cc03d5c3359
eip155:42161 arbitrum USDC 0xaf88d065e77c8cc2239327c5edb3a432268e5831
eip155:421614 arbitrum-sepolia USDC 0x75faf114eafb1bdbe2f0316df893fd58ce46aa4d
eip155:43114 avalanche USDC 0xb97ef9ef8734c71904d8002f8b6bc66dd9c48a6e
eip155:143 monad USDC 0x754704bc059f8c67012fed69bc8a327a5aafb603
eip155:1329 sei USDC 0xe15fc38f6d8c56af07bbcbe3baf5708a2bf42392
eip155:42220 celo USDC 0xceba9300f2b948710d2653dd7b07f33a8b32118c
eip155:42220 celo USDT 0x48065fbbe25f71c9282ddf5e1cd6d6a887483d5e";

pub fn not_signed(cause: &str) -> Error {
    Error::new(
        ErrorCode::InvalidPaymentRequest,
        format!("nothing was signed, because {cause}"),
    )
}

fn refuse(value: Value, problem: &str) -> Error {
    not_signed(&format!("{} {problem}", excerpt(value.raw(), 300)))
}

/// Returns the names of the chain and the token, or `None` if the asset is not in `STABLECOINS`.
fn stablecoin(network: &str, asset: &str) -> Option<(&'static str, &'static str)> {
    STABLECOINS.split('\n').find_map(|line| {
        let mut words = line.split(' ');
        let id = words.next()?;
        let chain = words.next()?;
        let token = words.next()?;
        ((network == id || network == chain) && words.next()?.eq_ignore_ascii_case(asset))
            .then_some((chain, token))
    })
}

/// Converts an amount in a token's smallest units to dollars. Returns `None` for anything but
/// decimal digits, although the signer would also take `0x10`, `true` or a list.
fn dollars(units: &str) -> Option<String> {
    if units.is_empty() || !units.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let padded = [&"0".repeat(DECIMALS), units].concat();
    let (whole, fraction) = padded.split_at_checked(padded.len() - DECIMALS)?;
    let whole = Some(whole.trim_start_matches('0'))
        .filter(|whole| !whole.is_empty())
        .unwrap_or("0");
    let (cents, rest) = fraction.split_at_checked(2)?;
    Some([whole, ".", cents, rest.trim_end_matches('0')].concat())
}

/// One of a seller's ways to be paid, which the policy can judge and the x402 client can sign.
pub struct Offer {
    dollars: String,
    chain: &'static str,
    token: &'static str,
    recipient: String,
}

impl Offer {
    /// Reads one of a demand's `accepts`. `version` is the version of the x402 protocol.
    pub fn read(version: Value, requirement: Value, max_validity_seconds: u32) -> Result<Self> {
        // Other schemes and methods also sign deposits or allowances, which can exceed the amount.
        let scheme = requirement.get("scheme");
        let method = requirement.at("extra.assetTransferMethod");
        if !scheme.is("exact") {
            return Err(refuse(scheme, "is not the scheme \"exact\""));
        } else if !method.is_nullish() && !method.is("eip3009") {
            return Err(refuse(method, "is not the transfer method \"eip3009\""));
        }
        let network = requirement.get("network").text();
        let asset = requirement.get("asset");
        let unknown = || {
            refuse(
                asset,
                &[
                    "is not a known dollar stablecoin on ",
                    excerpt(&network, 100),
                ]
                .concat(),
            )
        };
        let known = stablecoin(&network, &asset.text()).filter(|_| is_address(&asset.text()));
        let (chain, token) = known.ok_or_else(unknown)?;
        let units = requirement.get(if version.raw() == "1" {
            "maxAmountRequired"
        } else {
            "amount"
        });
        let dollars = dollars(&units.text())
            .ok_or_else(|| refuse(units, "is not an amount in decimal digits"))?;
        let recipient = requirement.get("payTo").text();
        if !is_address(&recipient) {
            return Err(not_signed(
                "the seller's payTo, the payment's destination, is not an address",
            ));
        } else if ["extra.name", "extra.version"]
            .iter()
            .any(|path| requirement.at(path).text().is_empty())
        {
            return Err(not_signed(
                "the seller gives no extra.name and extra.version, which a signature needs",
            ));
        }
        check_validity(requirement.get("maxTimeoutSeconds"), max_validity_seconds)?;
        Ok(Self {
            dollars,
            chain,
            token,
            recipient: recipient.into(),
        })
    }

    /// Returns the payment request without its nonce and expiry.
    pub fn request_fields(&self, purchase: &Purchase, agent_id: &str, task_id: &str) -> Json {
        object! {
            "agent_id": agent_id, "task_id": task_id, "intent": "purchase_api_call",
            "amount": object! { "value": self.dollars, "currency": "USD" }, "token": self.token,
            "destination": object! {
                "type": "x402_endpoint", "url": bare_url(&purchase.url), "method": purchase.method,
                "expected_recipient": self.recipient,
            },
            "payment_protocol": "x402", "chain": self.chain,
            "provider_url": purchase.url.origin().ascii_serialization(), "risk_class": "medium",
        }
    }
}

/// Requires `maxTimeoutSeconds` to be a whole number from 1 to `most`. The signer adds it to the
/// current time with `+`, so the string "60" would make a signature valid for thousands of years.
fn check_validity(seconds: Value, most: u32) -> Result<()> {
    match seconds
        .as_f64()
        .filter(|seconds| *seconds >= 1.0 && seconds.fract() == 0.0)
    {
        None => Err(not_signed(
            "the seller's maxTimeoutSeconds is not a whole number of seconds above 0",
        )),
        Some(asked) if asked > f64::from(most) => Err(not_signed(&format!(
            "the seller wants a signature that is good for {} seconds, and maxValiditySeconds is {most}",
            excerpt(seconds.raw(), 30)
        ))),
        Some(_) => Ok(()),
    }
}

//! Stating what an x402 client is about to sign as a payment request.

use crate::error::{Error, ErrorCode, Result, excerpt};
use crate::json::{Json, Value};
use crate::object;

/// All of `STABLECOINS` count in millionths of a dollar.
const DECIMALS: usize = 6;

/// A line has the CAIP-2 id, the policy's name for that chain, the token and its contract. Version 1 of
/// x402 knows a chain by the same name.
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

#[inline(never)]
fn refuse(value: Value, problem: &str) -> Error {
    let message = ["nothing was signed, because ", excerpt(value.raw(), 300), " ", problem].concat();
    Error::new(ErrorCode::InvalidPaymentRequest, message)
}

/// The chain's name and the token's.
fn stablecoin(network: &str, asset: &str) -> Option<(&'static str, &'static str)> {
    STABLECOINS.split('\n').find_map(|line| {
        let mut words = line.split(' ');
        let (id, chain, token) = (words.next()?, words.next()?, words.next()?);
        ((network == id || network == chain) && words.next()?.eq_ignore_ascii_case(asset))
            .then_some((chain, token))
    })
}

/// Only decimal digits count, although the signer would also take `0x10`, `true` or a list.
fn dollars(units: &str) -> Option<String> {
    if units.is_empty() || !units.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let padded = [&"0".repeat(DECIMALS), units].concat();
    let (whole, fraction) = padded.split_at_checked(padded.len() - DECIMALS)?;
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let (cents, rest) = fraction.split_at_checked(2)?;
    Some([whole, ".", cents, rest.trim_end_matches('0')].concat())
}

/// The request without its nonce and expiry. `offer` is an `X402Offer` of `lib/sbo3l/x402.ts`.
pub fn request_fields(offer: Value, agent_id: &str, task_id: &str) -> Result<Json> {
    let (requirement, redirected_to) = (offer.get("requirement"), offer.get("redirectedTo"));
    // The policy would judge one host, and another would have named the price and the recipient.
    if !redirected_to.is_missing() {
        return Err(refuse(redirected_to, "asks for payment after a redirect; request that URL itself"));
    }
    // Other schemes and methods also sign deposits or allowances, which can exceed the amount.
    let (scheme, method) = (requirement.get("scheme"), requirement.at("extra.assetTransferMethod"));
    if !scheme.is("exact") {
        return Err(refuse(scheme, "is not the scheme \"exact\""));
    } else if !method.is_nullish() && !method.is("eip3009") {
        return Err(refuse(method, "is not the transfer method \"eip3009\""));
    }
    let (network, asset) = (requirement.get("network").text(), requirement.get("asset"));
    let unknown =
        || refuse(asset, &["is not a known dollar stablecoin on ", excerpt(&network, 100)].concat());
    let (chain, token) = stablecoin(&network, &asset.text()).ok_or_else(unknown)?;
    let units =
        requirement.get(if offer.get("version").raw() == "1" { "maxAmountRequired" } else { "amount" });
    let value = dollars(&units.text()).ok_or_else(|| refuse(units, "is not an amount in decimal digits"))?;
    Ok(object! {
        "agent_id": agent_id, "task_id": task_id, "intent": "purchase_api_call",
        "amount": object! { "value": value, "currency": "USD" }, "token": token,
        "destination": object! {
            "type": "x402_endpoint", "url": offer.get("url"), "method": offer.get("method"),
            // As text, a missing recipient fails validation. As null it would pass.
            "expected_recipient": &*requirement.get("payTo").text(),
        },
        "payment_protocol": "x402", "chain": chain, "provider_url": offer.get("origin"), "risk_class": "medium",
    })
}

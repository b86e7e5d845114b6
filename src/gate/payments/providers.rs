//! Which listed provider a URL belongs to.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::sbo3l::policy::{Provider, ProviderStatus};

/// Whether `url` is `base` or lies below it, as text.
fn is_below(url: &str, base: &str) -> bool {
    url.trim_end_matches('/')
        .strip_prefix(base.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether a request's `provider_url` matches a listed URL, by the daemon's test.
pub fn is_same_provider(listed: &str, asked: &str) -> bool {
    is_below(listed, asked) || is_below(asked, listed)
}

fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or("")
}

/// Whether the URL lies under the provider's. A URL with `..` segments, backslashes or tabs does
/// not, since a URL parser would resolve it to somewhere else.
pub fn is_on_provider(url: &str, provider: &Provider) -> bool {
    let path = without_query(url);
    let climbs = |segment: &str| {
        matches!(
            segment.to_ascii_lowercase().as_str(),
            ".." | "%2e." | ".%2e" | "%2e%2e"
        )
    };
    (is_below(path, &provider.url)
        || Location::of(&provider.url).is_some_and(|base| is_below(path, &base.url)))
        && !path.split('/').any(climbs)
        && !path.bytes().any(|byte| byte == b'\\' || byte <= b' ')
}

/// Where a lenient server takes a URL to lead: whatever its scheme, case, escapes and path
/// parameters.
struct Location {
    /// The URL as `fetch` spells it.
    url: String,
    host: String,
    /// This is `None` for the scheme's default.
    port: Option<u16>,
    segments: Vec<String>,
    /// The segments for a server to which an escaped `..` is a name like any other.
    unresolved: Vec<String>,
}

impl Location {
    fn of(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        let path = percent_decode_str(url.path())
            .decode_utf8_lossy()
            .to_lowercase();
        let names = path
            .split(['/', '\\'])
            .filter_map(|segment| segment.split(';').next());
        let unresolved: Vec<String> = names
            .filter(|name| !matches!(*name, "" | "."))
            .map(String::from)
            .collect();
        let mut segments = Vec::new();
        for name in &unresolved {
            if name == ".." {
                _ = segments.pop()
            } else {
                segments.push(name.clone())
            }
        }
        let host = url.host_str()?.trim_end_matches('.').into();
        let port = url.port();
        Some(Self {
            url: url.into(),
            host,
            port,
            segments,
            unresolved,
        })
    }

    /// Whether `other` lies under this with its `..` resolved, and whether it does without.
    fn contains(&self, other: &Self) -> [bool; 2] {
        let is_same_server = self.host == other.host && self.port == other.port;
        [&other.segments, &other.unresolved]
            .map(|path| is_same_server && path.starts_with(&self.segments))
    }
}

/// A provider that a URL lies under, as it is written or as a lenient server reads it.
struct Candidate<'a> {
    provider: &'a Provider,
    depth: usize,
    /// Whether the URL lies under the provider both as it is written and as it is read.
    is_certain: bool,
}

impl Candidate<'_> {
    fn is_denied(&self) -> bool {
        self.provider.status == ProviderStatus::Denied
    }
}

pub struct Providers {
    listed: Vec<(Provider, Option<Location>)>,
    has_denied: bool,
}

impl Providers {
    pub fn new(providers: &[Provider]) -> Self {
        Self {
            listed: providers
                .iter()
                .map(|provider| (provider.clone(), Location::of(&provider.url)))
                .collect(),
            has_denied: providers
                .iter()
                .any(|provider| provider.status == ProviderStatus::Denied),
        }
    }

    /// Finds the provider as the daemon does: the first that lies above or below the URL that the
    /// agent claims.
    pub fn first_match(&self, provider_url: &str) -> Option<&Provider> {
        let mut providers = self.listed.iter().map(|(provider, _)| provider);
        providers.find(|provider| is_same_provider(&provider.url, provider_url))
    }

    /// Returns the nearest provider above the URL, or `None` if there is none or that depends on
    /// how the server reads the URL.
    pub fn longest_match(&self, url: &str) -> Option<&Provider> {
        certain_nearest(&self.candidates(url)).map(|nearest| nearest.provider)
    }

    /// Whether the URL may belong to a provider, but `longest_match` cannot say to which.
    pub fn is_unclear(&self, url: &str) -> bool {
        let candidates = self.candidates(url);
        !candidates.is_empty() && certain_nearest(&candidates).is_none()
    }

    /// Whether the URL may belong to a denied provider. Only a nearer provider that it certainly
    /// belongs to takes it out from under a denied one.
    pub fn is_denied(&self, url: &str) -> bool {
        if !self.has_denied {
            return false;
        }
        let candidates = self.candidates(url);
        certain_nearest(&candidates).map_or_else(
            || candidates.iter().any(Candidate::is_denied),
            Candidate::is_denied,
        )
    }

    fn candidates(&self, url: &str) -> Vec<Candidate<'_>> {
        let asked = Location::of(url);
        let written = without_query(url);
        let candidates = self.listed.iter().filter_map(|(provider, location)| {
            let as_written = is_below(written, &provider.url)
                || location
                    .as_ref()
                    .is_some_and(|base| is_below(written, &base.url));
            let [as_read, as_unresolved] = location
                .as_ref()
                .zip(asked.as_ref())
                .map_or([false; 2], |(base, url)| base.contains(url));
            let depth = location
                .as_ref()
                .map_or(0, |location| location.segments.len());
            (as_written || as_read || as_unresolved).then_some(Candidate {
                provider,
                depth,
                is_certain: as_written && as_read,
            })
        });
        candidates.collect()
    }
}

/// Returns the nearest candidate, if it is certain. Of two at the same URL, a denied one wins, and
/// otherwise the first.
fn certain_nearest<'a, 'p>(candidates: &'a [Candidate<'p>]) -> Option<&'a Candidate<'p>> {
    let nearest = candidates
        .iter()
        .rev()
        .max_by_key(|it| (it.depth, it.is_certain, it.is_denied()));
    nearest.filter(|nearest| nearest.is_certain)
}

//! The parts of `js` that need a JavaScript engine but none of the package's TypeScript.
#![cfg(target_arch = "wasm32")]

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use governed_tools::error::ErrorCode;
use governed_tools::js::executor::{awaited, promise, spawn};
use governed_tools::js::options::read_call_options;
use governed_tools::js::text::{copy_in, text_within};
use js_sys::{JSON, Object, Promise};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use wasm_bindgen_test::wasm_bindgen_test;

/// Spawns a task that ends on its last poll, and gives the waker of each poll so far.
fn task_of(polls: usize) -> Rc<RefCell<Vec<Waker>>> {
    let wakers = Rc::new(RefCell::new(Vec::new()));
    let seen = wakers.clone();
    spawn(Box::pin(poll_fn(move |context| {
        seen.borrow_mut().push(context.waker().clone());
        if seen.borrow().len() < polls {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    })));
    wakers
}

#[wasm_bindgen_test]
fn a_finished_tasks_waker_does_not_reach_its_successor() {
    let stale = task_of(1).take();
    let successor = task_of(2);
    stale.into_iter().for_each(Waker::wake);
    assert_eq!(successor.borrow().len(), 1);

    let own = successor.borrow().clone();
    own.into_iter().for_each(Waker::wake);
    assert_eq!(successor.borrow().len(), 2);
}

#[wasm_bindgen_test]
async fn a_task_that_wakes_itself_is_polled_again_without_recursion() {
    let mut polls = 0;
    let counted = promise(poll_fn(move |context| {
        polls += 1;
        context.waker().wake_by_ref();
        if polls < 1_000_000 {
            Poll::Pending
        } else {
            Poll::Ready(Ok(polls.into()))
        }
    }));
    assert_eq!(JsFuture::from(counted).await, Ok(1_000_000.into()));
}

#[wasm_bindgen_test]
async fn a_task_may_start_and_await_another() {
    let outer = promise(async {
        let inner =
            promise(async { Ok(awaited(Ok(Promise::resolve(&JsValue::from(7)).into())).await?) });
        Ok(awaited(Ok(inner.into())).await?)
    });
    assert_eq!(JsFuture::from(outer).await, Ok(7.into()));
}

#[wasm_bindgen_test]
async fn a_failure_rejects_with_the_same_value() {
    let failure = JsValue::from(Object::new());
    assert_eq!(
        JsFuture::from(promise(std::future::ready(Err(failure.clone())))).await,
        Err(failure)
    );
}

#[wasm_bindgen_test]
fn text_is_measured_in_bytes() {
    assert_eq!(text_within(&"éé".into(), 4).as_deref(), Some("éé"));
    assert_eq!(text_within(&"éé".into(), 3), None);
    assert_eq!(text_within(&7.into(), 4), None);
}

#[wasm_bindgen_test]
fn text_of_every_width_is_copied_whole() {
    for text in [
        "",
        "plain",
        "é",
        "€€€",
        "😀",
        "a😀",
        "plain, then é€😀 and plain again",
    ] {
        assert_eq!(copy_in(&text.into()), text);
    }
    assert_eq!(
        copy_in(&js_sys::JsString::from_char_code2(0x61, 0xd800)),
        "a\u{fffd}"
    );
}

#[wasm_bindgen_test]
fn counts_round_up_and_saturate() -> Result<(), JsValue> {
    let timeout_ms = |number: &str| {
        let options = JSON::parse(&format!(r#"{{"timeoutMs": {number}}}"#)).unwrap_or_default();
        read_call_options(&options).map(|options| options.timeout_ms)
    };
    assert_eq!(timeout_ms("0.2")?, Some(1));
    assert_eq!(timeout_ms("1e300")?, Some(u32::MAX));
    assert_eq!(timeout_ms("null")?, None);
    assert_eq!(
        timeout_ms("-1").err().and_then(|error| error.code()),
        Some(ErrorCode::InvalidOption)
    );
    Ok(())
}

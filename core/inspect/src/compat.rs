//! Released names that have a successor.

use talon_domain::route::Route;

/// The route of a message on a Responses WebSocket.
#[deprecated(note = "use `socket_message_route`")]
pub fn socket_route(message: &[u8]) -> Route {
    crate::socket_message_route(Route::Responses, message).unwrap_or(Route::Responses)
}

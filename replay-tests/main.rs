//! End-to-end tests on the built program, in one binary so that they link once.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod access;
mod actions;
mod admission;
mod audit;
mod bad_input;
mod cluster;
mod commands;
mod compliance;
mod composition;
mod console;
mod contract;
mod damage;
mod detection;
mod durability;
mod flow;
mod hooks;
mod identity;
mod interceptor;
mod limits;
mod mcp;
mod model;
mod monitoring;
mod network;
mod openshell_setup;
mod parsers;
mod people;
mod policy;
mod proxy;
mod released_paths;
mod reload;
mod rig;
mod routes;
mod runs;
mod sandbox_mcp;
mod schemas;
mod session_ids;
mod sessions;
mod simulation;
mod stores;

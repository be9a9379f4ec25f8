//! Tests the Python package in tools/python and the workflow in tools/n8n. The Python tests start
//! servers of their own, because they kill and restart them.

use crate::rig::run_python;

const PROGRAM: (&str, &str) = ("TALON_PROGRAM", env!("CARGO_BIN_EXE_talon"));

#[tokio::test]
#[ignore = "needs Python with tools/python installed; .ci/run runs it"]
async fn sdk_lane_a_governed_function_acts_once_wherever_its_process_is_killed() {
    run_python("test_governed", &[PROGRAM]).await;
}

#[tokio::test]
#[ignore = "needs Python with tools/python installed; .ci/run runs it"]
async fn sdk_lane_a_governed_call_gets_exact_arguments_and_says_how_it_ended() {
    run_python("test_governed_calls", &[PROGRAM]).await;
}

#[tokio::test]
#[ignore = "needs Python with LangGraph and the OpenAI Agents SDK; .ci/run runs it"]
async fn sdk_lane_langgraph_and_the_openai_agents_sdk_refund_once_after_approval() {
    run_python("test_frameworks", &[PROGRAM]).await;
}

#[tokio::test]
#[ignore = "needs Python; .ci/run runs it"]
async fn sdk_lane_the_n8n_workflow_calls_published_routes_and_knows_every_status() {
    run_python("test_n8n_workflow", &[]).await;
}

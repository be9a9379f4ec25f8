//! Writes models that are small enough to build in a test.

use std::fs;
use std::path::PathBuf;

use serde_json::{Map, Value, json};
use talon_ner::{Entity, Kind, Model};
use tempfile::TempDir;

const WIDTH: usize = 16;
const INNER_WIDTH: usize = 24;
const LAYERS: usize = 2;
const POSITIONS: usize = 34;

const LABELS: [&str; 4] = ["B-PER", "B-LOC", "B-STREET", "O"];

/// The tokens of the vocabulary, under the label that the dictionary model gives them.
const TOKENS: [&str; 4] = [
    "Anna Berg Smith Jean Brien Golo N f s St Zoë ##son 李 明",
    "Oslo York New Louis 7",
    "Elm Road 12",
    "[PAD] [UNK] [CLS] [SEP] A J R O Luc van der met in and based per ##a ##b . , - ' ’ \" \\",
];

pub(crate) struct TinyModel {
    pub(crate) folder: TempDir,
}

impl TinyModel {
    /// A BERT whose layers change nothing, so that each token gets its label in [`TOKENS`].
    pub(crate) fn dictionary() -> Self {
        let labels: Vec<usize> = vocabulary().map(|(label, _)| label).collect();
        Self::write("bert", |name, index| {
            let (row, column) = (index / WIDTH, index % WIDTH);
            match name {
                "bert.embeddings.word_embeddings.weight" => f32::from(labels[row] == column),
                "classifier.weight" => f32::from(row == column),
                _ => f32::from(name.ends_with("LayerNorm.weight")),
            }
        })
    }

    /// A model with arbitrary weights that are the same on every run. It seldom says `O`.
    pub(crate) fn scrambled(model_type: &str) -> Self {
        let mut state = 1_u32;
        Self::write(model_type, |name, index| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let noise = (state >> 16) as f32 / 65_536.0 - 0.5;
            match name {
                "classifier.bias" if LABELS[index] == "O" => -9.0,
                _ if name.to_lowercase().ends_with("norm.weight") => 1.0 + noise,
                _ => noise,
            }
        })
    }

    /// `weight` gives the number at an index of the named tensor.
    pub(crate) fn write(model_type: &str, mut weight: impl FnMut(&str, usize) -> f32) -> Self {
        let model = Self { folder: TempDir::new().unwrap() };
        let tokens: Vec<&str> = vocabulary().map(|(_, token)| token).collect();
        model.put("vocab.txt", tokens.join("\n"));
        model.put("config.json", config(model_type).to_string());

        let mut header = Map::new();
        let mut data = Vec::new();
        for (name, shape) in tensors(model_type) {
            let start = data.len();
            let numbers = (0..shape.iter().product()).map(|index| weight(&name, index));
            data.extend(numbers.flat_map(f32::to_le_bytes));
            let entry =
                json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
            header.insert(name, entry);
        }
        let header = Value::Object(header).to_string();
        let header_len = (header.len() as u64).to_le_bytes();
        model.put("model.safetensors", [&header_len, header.as_bytes(), &data].concat());
        model
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn load(&self) -> Model {
        Model::load(self.folder.path()).unwrap()
    }
}

pub(crate) fn find(model: &Model, text: &str) -> Vec<Entity> {
    model.find(&[text]).unwrap().remove(0)
}

/// Checks a text in which each expected entity is marked by its kind, as in `<P:Anna> in <L:Oslo>`.
#[track_caller]
pub(crate) fn check(model: &Model, marked: &str) {
    let marks = ["<P:", "<L:", "<A:", ">"];
    let mut text = marks.iter().fold(marked.to_owned(), |text, mark| text.replace(mark, ""));
    for entity in find(model, &text).iter().rev() {
        let mark = match entity.kind {
            Kind::Person => "<P:",
            Kind::Location => "<L:",
            Kind::StreetAddress => "<A:",
        };
        text.insert(entity.span.end, '>');
        text.insert_str(entity.span.start, mark);
    }
    assert_eq!(text, marked);
}

fn vocabulary() -> impl Iterator<Item = (usize, &'static str)> {
    let lines = TOKENS.into_iter().enumerate();
    lines.flat_map(|(label, line)| line.split(' ').map(move |token| (label, token)))
}

fn config(model_type: &str) -> Value {
    let labels = LABELS.iter().enumerate().map(|(id, label)| (id.to_string(), json!(label)));
    let [width, inner_width, layers, heads] = match model_type {
        "distilbert" => ["dim", "hidden_dim", "n_layers", "n_heads"],
        _ => ["hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"],
    };
    json!({
        "model_type": model_type,
        "vocab_size": vocabulary().count(),
        "max_position_embeddings": POSITIONS,
        "id2label": Map::from_iter(labels),
        width: WIDTH,
        inner_width: INNER_WIDTH,
        layers: LAYERS,
        heads: 2,
    })
}

/// The name and shape of each tensor.
fn tensors(model_type: &str) -> Vec<(String, Vec<usize>)> {
    let root = model_type.trim_start_matches("xlm-");
    let embedding =
        |of, rows| (format!("{root}.embeddings.{of}_embeddings.weight"), vec![rows, WIDTH]);
    let mut tensors =
        vec![embedding("word", vocabulary().count()), embedding("position", POSITIONS)];
    if root != "distilbert" {
        tensors.push(embedding("token_type", 2));
    }
    let mut add_with_bias = |name: String, shape: &[usize]| {
        tensors.push((format!("{name}.weight"), shape.to_vec()));
        tensors.push((format!("{name}.bias"), vec![shape[0]]));
    };
    add_with_bias(format!("{root}.embeddings.LayerNorm"), &[WIDTH]);
    add_with_bias("classifier".to_owned(), &[LABELS.len(), WIDTH]);

    let parts: [(&str, &str, &[usize]); 8] = [
        ("attention.self.query", "attention.q_lin", &[WIDTH, WIDTH]),
        ("attention.self.key", "attention.k_lin", &[WIDTH, WIDTH]),
        ("attention.self.value", "attention.v_lin", &[WIDTH, WIDTH]),
        ("attention.output.dense", "attention.out_lin", &[WIDTH, WIDTH]),
        ("attention.output.LayerNorm", "sa_layer_norm", &[WIDTH]),
        ("intermediate.dense", "ffn.lin1", &[INNER_WIDTH, WIDTH]),
        ("output.dense", "ffn.lin2", &[WIDTH, INNER_WIDTH]),
        ("output.LayerNorm", "output_layer_norm", &[WIDTH]),
    ];
    for layer in 0..LAYERS {
        for (bert_part, distilbert_part, shape) in parts {
            let name = match root {
                "distilbert" => format!("{root}.transformer.layer.{layer}.{distilbert_part}"),
                _ => format!("{root}.encoder.layer.{layer}.{bert_part}"),
            };
            add_with_bias(name, shape);
        }
    }
    tensors
}

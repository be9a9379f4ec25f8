//! Takes an encoder's weights out of a safetensors file, under each architecture's names.

use std::collections::HashMap;

use candle_core::{DType, Device, Result, Tensor, bail};

use super::config::{Architecture, Config};
use super::encoder::{Encoder, Layer, Linear, Norm};
use super::math::add;

/// Where an architecture keeps its weights. The parts of a layer are named from `layers` on.
struct Names {
    embeddings: &'static str,
    layers: &'static str,
    query_key_value: [&'static str; 3],
    attention_output: &'static str,
    attention_norm: &'static str,
    expansion: &'static str,
    contraction: &'static str,
    output_norm: &'static str,
}

const BERT: Names = Names {
    embeddings: "bert.embeddings",
    layers: "bert.encoder.layer",
    query_key_value: ["attention.self.query", "attention.self.key", "attention.self.value"],
    attention_output: "attention.output.dense",
    attention_norm: "attention.output.LayerNorm",
    expansion: "intermediate.dense",
    contraction: "output.dense",
    output_norm: "output.LayerNorm",
};

const ROBERTA: Names =
    Names { embeddings: "roberta.embeddings", layers: "roberta.encoder.layer", ..BERT };

const DISTILBERT: Names = Names {
    embeddings: "distilbert.embeddings",
    layers: "distilbert.transformer.layer",
    query_key_value: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    attention_output: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    expansion: "ffn.lin1",
    contraction: "ffn.lin2",
    output_norm: "output_layer_norm",
};

/// Builds the encoder, if the file has each weight in the shape that the configuration gives.
pub(super) fn encoder(file: Vec<u8>, config: &Config) -> Result<Encoder> {
    let tensors = candle_core::safetensors::load_buffer(&file, &Device::Cpu)?;
    drop(file);
    let names = match config.architecture {
        Architecture::Bert => BERT,
        Architecture::Distilbert => DISTILBERT,
        Architecture::Roberta => ROBERTA,
    };
    let mut weights = Weights { tensors, config, names };
    let layers = (0..config.num_hidden_layers).map(|index| weights.layer(index));
    Ok(Encoder {
        layers: layers.collect::<Result<_>>()?,
        width: config.hidden_size,
        head_count: config.num_attention_heads,
        words: weights.embedding("word", config.vocab_size)?,
        positions: weights.positions()?,
        embedding_norm: weights.norm(&format!("{}.LayerNorm", weights.names.embeddings))?,
        classifier: weights.linear(&["classifier"], config.hidden_size, config.id2label.len())?,
    })
}

struct Weights<'a> {
    tensors: HashMap<String, Tensor>,
    config: &'a Config,
    names: Names,
}

impl Weights<'_> {
    fn layer(&mut self, index: usize) -> Result<Layer> {
        let Names { layers, query_key_value, .. } = self.names;
        let name = |part: &str| format!("{layers}.{index}.{part}");
        let width = self.config.hidden_size;
        let inner_width = self.config.intermediate_size;
        Ok(Layer {
            query_key_value: self.linear(&query_key_value.map(name), width, width)?,
            attention_output: self.linear(&[name(self.names.attention_output)], width, width)?,
            attention_norm: self.norm(&name(self.names.attention_norm))?,
            expansion: self.linear(&[name(self.names.expansion)], width, inner_width)?,
            contraction: self.linear(&[name(self.names.contraction)], inner_width, width)?,
            output_norm: self.norm(&name(self.names.output_norm))?,
        })
    }

    fn embedding(&mut self, of: &str, rows: usize) -> Result<Vec<f32>> {
        let name = format!("{}.{of}_embeddings.weight", self.names.embeddings);
        self.take(&name, &[rows, self.config.hidden_size])
    }

    /// Every token is of the first type, so that type's embedding is added to the positions once.
    fn positions(&mut self) -> Result<Vec<f32>> {
        let width = self.config.hidden_size;
        let mut positions = self.embedding("position", self.config.max_position_embeddings)?;
        positions.drain(..self.config.first_position() * width);
        if self.config.architecture != Architecture::Distilbert {
            let types = self.embedding("token_type", self.config.type_vocab_size.unwrap_or(2))?;
            for position in positions.chunks_exact_mut(width) {
                add(position, &types);
            }
        }
        Ok(positions)
    }

    /// Puts the named layers, which take the same input, side by side in one matrix.
    fn linear(
        &mut self,
        names: &[impl AsRef<str>],
        inputs: usize,
        outputs: usize,
    ) -> Result<Linear> {
        let mut rows = Vec::new();
        let mut bias = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            rows.extend(self.take(&format!("{name}.weight"), &[outputs, inputs])?);
            bias.extend(self.take(&format!("{name}.bias"), &[outputs])?);
        }
        // With the weights as they are stored, a sentence takes three times as long.
        let weight =
            Tensor::from_vec(transpose(&rows, inputs), (inputs, bias.len()), &Device::Cpu)?;
        Ok(Linear { weight, bias })
    }

    fn norm(&mut self, name: &str) -> Result<Norm> {
        let shape = [self.config.hidden_size];
        Ok(Norm {
            scale: self.take(&format!("{name}.weight"), &shape)?,
            bias: self.take(&format!("{name}.bias"), &shape)?,
            epsilon: self.config.layer_norm_eps.unwrap_or(1e-12),
        })
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let Some(tensor) = self.tensors.remove(name) else { bail!("it lacks `{name}`") };
        if tensor.dims() != shape {
            bail!("`{name}` has the shape {:?}, but config.json asks for {shape:?}", tensor.dims());
        }
        if !matches!(tensor.dtype(), DType::F32 | DType::F16 | DType::BF16) {
            bail!("`{name}` holds {:?}, not floats of 16 or 32 bits", tensor.dtype());
        }
        tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()
    }
}

fn transpose(matrix: &[f32], width: usize) -> Vec<f32> {
    // This many rows at a time stay in the processor's cache while their columns are read.
    const BAND_ROWS: usize = 16;
    let height = matrix.len() / width;
    let mut transposed = vec![0.0; matrix.len()];
    for (band_index, band) in matrix.chunks(BAND_ROWS * width).enumerate() {
        for (column, new_row) in transposed.chunks_exact_mut(height).enumerate() {
            let cells = &mut new_row[band_index * BAND_ROWS..];
            for (cell, row) in cells.iter_mut().zip(band.chunks_exact(width)) {
                *cell = row[column];
            }
        }
    }
    transposed
}

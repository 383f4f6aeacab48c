//! The keywords that describe a matrix product to overlap.

use hcclang::{MatrixProduct, ProductSide};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::error::usage;
use crate::options::Keywords;

pub fn product(keywords: &Keywords) -> PyResult<Option<MatrixProduct>> {
    let (side, given) = match (keywords.any("compute_before")?, keywords.any("compute_after")?) {
        (Some(given), None) => (ProductSide::Before, given),
        (None, Some(given)) => (ProductSide::After, given),
        (Some(_), Some(_)) => {
            return Err(usage("give --compute-before or --compute-after, not both"));
        }
        (None, None) => {
            for key in ["rows", "tiles", "slowdown"] {
                if keywords.any(key)?.is_some() {
                    return Err(usage(format!(
                        "--{key} needs --compute-before or --compute-after"
                    )));
                }
            }
            return Ok(None);
        }
    };
    let mut product = MatrixProduct::parse(side, given.str()?.to_str()?).map_err(usage)?;
    if let Some(rows) = keywords.number("rows")? {
        product = product.with_rows(rows).map_err(usage)?;
    }
    match keywords.any("tiles")? {
        Some(text) if text.is_instance_of::<PyString>() => {
            product = product.with_tiles(text.str()?.to_str()?).map_err(usage)?;
        }
        Some(rows) => product.tiles = rows.extract()?,
        None => {}
    }
    product.slowdown = keywords.get("slowdown")?.unwrap_or(product.slowdown);
    Ok(Some(product))
}

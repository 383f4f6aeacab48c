//! The C interface of each collective.

use hcclang_ir::CollectiveKind;

/// One exported function. HCCL has none for the last three, so theirs follow its manner.
#[derive(Debug, PartialEq, Eq)]
pub struct Signature {
    /// The standard name, without `Hccl`.
    pub form: &'static str,
    /// The host's source file, without its extension.
    pub stem: &'static str,
    /// Its `HcclCMDType`.
    pub command: &'static str,
    /// The parameters before the communicator and the stream.
    parameters: &'static str,
}

macro_rules! signatures {
    ($($name:ident: $form:literal, $stem:literal, $command:literal, $parameters:literal;)+) => {
        impl Signature {
            $(pub const $name: Self =
                Self { form: $form, stem: $stem, command: concat!("HCCL_CMD_", $command), parameters: $parameters };)+
            pub const ALL: &[Self] = &[$(Self::$name),+];
        }
    };
}

signatures! {
    ALL_REDUCE: "AllReduce", "all_reduce", "ALLREDUCE", "sendBuf recvBuf count dataType op";
    REDUCE: "Reduce", "reduce", "REDUCE", "sendBuf recvBuf count dataType op root";
    REDUCE_SCATTER: "ReduceScatter", "reduce_scatter", "REDUCE_SCATTER", "sendBuf recvBuf recvCount dataType op";
    ALL_GATHER: "AllGather", "all_gather", "ALLGATHER", "sendBuf recvBuf sendCount dataType";
    SCATTER: "Scatter", "scatter", "SCATTER", "sendBuf recvBuf recvCount dataType root";
    BROADCAST: "Broadcast", "broadcast", "BROADCAST", "buf count dataType root";
    ALL_TO_ALL: "AlltoAll", "all_to_all", "ALLTOALL", "sendBuf sendCount sendType recvBuf recvCount recvType";
    ALL_GATHER_V: "AllGatherV", "all_gather_v", "ALLGATHER_V", "sendBuf sendCount recvBuf recvCounts recvDispls dataType";
    REDUCE_SCATTER_V: "ReduceScatterV", "reduce_scatter_v", "REDUCE_SCATTER_V", "sendBuf sendCounts sendDispls recvBuf recvCount dataType op";
    ALL_TO_ALL_V: "AlltoAllV", "all_to_all_v", "ALLTOALLV", "sendBuf sendCounts sdispls sendType recvBuf recvCounts rdispls recvType";
    ALL_TO_ALL_VC: "AlltoAllVC", "all_to_all_vc", "ALLTOALLVC", "sendBuf sendCountMatrix sendType recvBuf recvType";
    GATHER: "Gather", "gather", "GATHER", "sendBuf recvBuf sendCount dataType root";
    SEND_RECV: "SendRecv", "send_recv", "BATCH_SEND_RECV", "sendBuf recvBuf count dataType";
    CUSTOM: "Custom", "custom", "INVALID", "sendBuf recvBuf count dataType op";
}

impl Signature {
    /// A collective's. `matrix` picks the All2AllV in which every rank is told all counts.
    pub fn of(kind: CollectiveKind, matrix: bool) -> &'static Self {
        use CollectiveKind as K;
        match kind {
            K::AllReduce => &Self::ALL_REDUCE,
            K::AllGather => &Self::ALL_GATHER,
            K::ReduceScatter => &Self::REDUCE_SCATTER,
            K::All2All => &Self::ALL_TO_ALL,
            K::Scatter => &Self::SCATTER,
            K::Gather => &Self::GATHER,
            K::Broadcast => &Self::BROADCAST,
            K::Reduce => &Self::REDUCE,
            K::AllGatherV => &Self::ALL_GATHER_V,
            K::ReduceScatterV => &Self::REDUCE_SCATTER_V,
            K::All2AllV if matrix => &Self::ALL_TO_ALL_VC,
            K::All2AllV => &Self::ALL_TO_ALL_V,
            K::SendRecv => &Self::SEND_RECV,
            K::Custom => &Self::CUSTOM,
        }
    }

    pub fn standard_symbol(&self) -> String {
        format!("Hccl{}", self.form)
    }

    pub fn is_in_hccl(&self) -> bool {
        ![Self::GATHER, Self::SEND_RECV, Self::CUSTOM].contains(self)
    }

    /// The names of its parameters.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.split(' ').chain(["comm", "stream"])
    }

    /// Its prototype after `prefix`, and then `suffix`, in lines of at most 120 columns.
    pub fn prototype(&self, prefix: &str, symbol: &str, suffix: &str) -> String {
        let mut text = format!("{prefix}HcclResult {symbol}(");
        for name in self.names() {
            let kind = match name {
                "sendBuf" | "recvBuf" if self.form.starts_with("AlltoAll") => "const void *",
                "sendBuf" | "recvBuf" | "buf" => "void *",
                "count" | "sendCount" | "recvCount" => "uint64_t ",
                "dataType" | "sendType" | "recvType" => "HcclDataType ",
                "op" => "HcclReduceOp ",
                "root" => "uint32_t ",
                "comm" => "HcclComm ",
                "stream" => "aclrtStream ",
                _ => "const void *",
            };
            let end = if name == "stream" { format!("){suffix}") } else { ",".to_owned() };
            let word = format!("{kind}{name}{end}");
            let line = text.lines().last().map_or(0, str::len);
            text += match text.ends_with('(') {
                _ if line + 1 + word.len() > 120 => "\n    ",
                true => "",
                false => " ",
            };
            text += &word;
        }
        // As clang-format does, prefer all parameters on the second line.
        let (start, parameters) = text.split_once('(').unwrap_or_default();
        let parameters = parameters.replace("\n    ", " ");
        if text.contains('\n') && 4 + parameters.trim_start().len() <= 120 {
            return format!("{start}(\n    {}", parameters.trim_start());
        }
        text
    }
}

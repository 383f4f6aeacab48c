<plan format="hcclang-plan" version="2" name="allreduce/mesh-concur" target="aicpu" origin="compiled" counts="any" grain="6">
  <collective kind="allreduce" ranks="3"/>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="1" width="1/6"/>
    <slot id="1" kind="scratch" blocks="1" width="1/6"/>
    <slot id="2" kind="scratch" blocks="1" width="1/6"/>
    <slot id="3" kind="scratch" blocks="1" width="1/6"/>
    <queue id="0">
      <signal to="1" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="1" flag="ready"/>
      <signal to="0" flag="0"/>
      <signal to="0" flag="2"/>
      <signal to="0" flag="4"/>
      <signal to="0" flag="7"/>
      <copy piece="0..1/6" src="0:input[0]" dst="0:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="1/2..2/3" src="0:input[0]" dst="0:output[0]" line="allreduce/mesh-concur:1"/>
      <wait from="1" flag="2"/>
      <reduce piece="1/2..2/3" src="0:slot1[0]" dst="0:output[0]" line="allreduce/mesh-concur:1"/>
      <wait from="0" flag="8"/>
      <reduce piece="1/2..2/3" src="0:slot3[0]" dst="0:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="1/2..2/3" src="0:output[0]" dst="0:slot1[0]" line="allreduce/mesh-concur:2"/>
      <signal to="0" flag="3"/>
      <signal to="0" flag="5"/>
      <wait from="1" flag="0"/>
      <reduce piece="0..1/6" src="0:slot0[0]" dst="0:output[0]" line="allreduce/mesh-concur:1"/>
      <reduce piece="0..1/6" src="0:slot2[0]" dst="0:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="0..1/6" src="0:output[0]" dst="0:slot3[0]" line="allreduce/mesh-concur:2"/>
      <signal to="0" flag="1"/>
      <signal to="0" flag="6"/>
      <wait from="1" flag="2"/>
      <wait from="1" flag="0"/>
      <wait from="0" flag="9"/>
      <wait from="0" flag="12"/>
      <wait from="0" flag="13"/>
      <wait from="0" flag="14"/>
      <wait from="0" flag="10"/>
    </queue>
    <queue id="1">
      <wait from="0" flag="0"/>
      <copy piece="1/6..1/3" src="0:input[0]" dst="1:slot0[0]" layer="0" line="allreduce/mesh-concur:1"/>
      <signal to="1" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <copy piece="1/6..1/3" src="1:slot3[0]" dst="0:output[0]" layer="0" line="allreduce/mesh-concur:2"/>
      <signal to="1" flag="0"/>
      <signal to="0" flag="12"/>
    </queue>
    <queue id="2">
      <wait from="0" flag="2"/>
      <copy piece="2/3..5/6" src="0:input[0]" dst="1:slot1[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <signal to="1" flag="2"/>
      <wait from="0" flag="3"/>
      <signal to="1" flag="3"/>
      <wait from="1" flag="3"/>
      <copy piece="2/3..5/6" src="1:slot1[0]" dst="0:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <signal to="1" flag="2"/>
      <signal to="0" flag="13"/>
    </queue>
    <queue id="3">
      <wait from="0" flag="4"/>
      <wait from="2" flag="ready"/>
      <copy piece="1/3..1/2" src="0:input[0]" dst="2:slot0[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <signal to="2" flag="0"/>
      <copy piece="5/6..1" src="0:input[0]" dst="2:slot2[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <signal to="2" flag="1"/>
      <wait from="0" flag="5"/>
      <signal to="2" flag="0"/>
      <copy piece="1/3..1/2" src="2:slot0[0]" dst="0:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <wait from="0" flag="11"/>
      <wait from="0" flag="6"/>
      <signal to="2" flag="1"/>
      <copy piece="5/6..1" src="2:slot1[0]" dst="0:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <signal to="2" flag="0"/>
      <signal to="0" flag="14"/>
    </queue>
    <queue id="4">
      <wait from="0" flag="7"/>
      <wait from="2" flag="0"/>
      <signal to="0" flag="8"/>
      <wait from="2" flag="1"/>
      <signal to="0" flag="11"/>
      <wait from="2" flag="0"/>
      <signal to="0" flag="9"/>
      <signal to="0" flag="10"/>
    </queue>
  </rank>
  <rank id="1">
    <slot id="0" kind="scratch" blocks="1" width="1/6"/>
    <slot id="1" kind="scratch" blocks="1" width="1/6"/>
    <slot id="2" kind="scratch" blocks="1" width="1/6"/>
    <slot id="3" kind="scratch" blocks="1" width="1/6"/>
    <queue id="0">
      <signal to="0" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="0" flag="ready"/>
      <signal to="1" flag="0"/>
      <signal to="1" flag="2"/>
      <signal to="1" flag="4"/>
      <signal to="1" flag="7"/>
      <copy piece="1/6..1/3" src="1:input[0]" dst="1:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="2/3..5/6" src="1:input[0]" dst="1:output[0]" line="allreduce/mesh-concur:1"/>
      <wait from="0" flag="2"/>
      <reduce piece="2/3..5/6" src="1:slot1[0]" dst="1:output[0]" line="allreduce/mesh-concur:1"/>
      <wait from="1" flag="8"/>
      <reduce piece="2/3..5/6" src="1:slot3[0]" dst="1:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="2/3..5/6" src="1:output[0]" dst="1:slot1[0]" line="allreduce/mesh-concur:2"/>
      <signal to="1" flag="3"/>
      <signal to="1" flag="5"/>
      <wait from="0" flag="0"/>
      <reduce piece="1/6..1/3" src="1:slot0[0]" dst="1:output[0]" line="allreduce/mesh-concur:1"/>
      <reduce piece="1/6..1/3" src="1:slot2[0]" dst="1:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="1/6..1/3" src="1:output[0]" dst="1:slot3[0]" line="allreduce/mesh-concur:2"/>
      <signal to="1" flag="1"/>
      <signal to="1" flag="6"/>
      <wait from="0" flag="2"/>
      <wait from="0" flag="0"/>
      <wait from="1" flag="9"/>
      <wait from="1" flag="12"/>
      <wait from="1" flag="13"/>
      <wait from="1" flag="14"/>
      <wait from="1" flag="10"/>
    </queue>
    <queue id="1">
      <wait from="1" flag="0"/>
      <copy piece="0..1/6" src="1:input[0]" dst="0:slot0[0]" layer="0" line="allreduce/mesh-concur:1"/>
      <signal to="0" flag="0"/>
      <wait from="1" flag="1"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="1"/>
      <copy piece="0..1/6" src="0:slot3[0]" dst="1:output[0]" layer="0" line="allreduce/mesh-concur:2"/>
      <signal to="0" flag="0"/>
      <signal to="1" flag="12"/>
    </queue>
    <queue id="2">
      <wait from="1" flag="2"/>
      <copy piece="1/2..2/3" src="1:input[0]" dst="0:slot1[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <signal to="0" flag="2"/>
      <wait from="1" flag="3"/>
      <signal to="0" flag="3"/>
      <wait from="0" flag="3"/>
      <copy piece="1/2..2/3" src="0:slot1[0]" dst="1:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <signal to="0" flag="2"/>
      <signal to="1" flag="13"/>
    </queue>
    <queue id="3">
      <wait from="1" flag="4"/>
      <wait from="2" flag="ready"/>
      <copy piece="1/3..1/2" src="1:input[0]" dst="2:slot1[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <signal to="2" flag="0"/>
      <copy piece="5/6..1" src="1:input[0]" dst="2:slot3[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <signal to="2" flag="1"/>
      <wait from="1" flag="5"/>
      <signal to="2" flag="0"/>
      <copy piece="1/3..1/2" src="2:slot0[0]" dst="1:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <wait from="1" flag="11"/>
      <wait from="1" flag="6"/>
      <signal to="2" flag="1"/>
      <copy piece="5/6..1" src="2:slot1[0]" dst="1:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <signal to="2" flag="0"/>
      <signal to="1" flag="14"/>
    </queue>
    <queue id="4">
      <wait from="1" flag="7"/>
      <wait from="2" flag="0"/>
      <signal to="1" flag="8"/>
      <wait from="2" flag="1"/>
      <signal to="1" flag="11"/>
      <wait from="2" flag="0"/>
      <signal to="1" flag="9"/>
      <signal to="1" flag="10"/>
    </queue>
  </rank>
  <rank id="2">
    <slot id="0" kind="scratch" blocks="1" width="1/6"/>
    <slot id="1" kind="scratch" blocks="1" width="1/6"/>
    <slot id="2" kind="scratch" blocks="1" width="1/6"/>
    <slot id="3" kind="scratch" blocks="1" width="1/6"/>
    <queue id="0">
      <signal to="0" flag="ready"/>
      <signal to="1" flag="ready"/>
      <signal to="2" flag="0"/>
      <signal to="2" flag="3"/>
      <signal to="2" flag="6"/>
      <signal to="2" flag="11"/>
      <copy piece="1/3..1/2" src="2:input[0]" dst="2:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="5/6..1" src="2:input[0]" dst="2:output[0]" line="allreduce/mesh-concur:1"/>
      <wait from="2" flag="7"/>
      <reduce piece="1/3..1/2" src="2:slot0[0]" dst="2:output[0]" line="allreduce/mesh-concur:1"/>
      <wait from="2" flag="12"/>
      <reduce piece="1/3..1/2" src="2:slot1[0]" dst="2:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="1/3..1/2" src="2:output[0]" dst="2:slot0[0]" line="allreduce/mesh-concur:2"/>
      <signal to="2" flag="1"/>
      <signal to="2" flag="4"/>
      <wait from="2" flag="8"/>
      <reduce piece="5/6..1" src="2:slot2[0]" dst="2:output[0]" line="allreduce/mesh-concur:1"/>
      <wait from="2" flag="13"/>
      <reduce piece="5/6..1" src="2:slot3[0]" dst="2:output[0]" line="allreduce/mesh-concur:1"/>
      <copy piece="5/6..1" src="2:output[0]" dst="2:slot1[0]" line="allreduce/mesh-concur:2"/>
      <signal to="2" flag="2"/>
      <signal to="2" flag="5"/>
      <wait from="2" flag="9"/>
      <wait from="2" flag="14"/>
      <wait from="2" flag="20"/>
      <wait from="2" flag="21"/>
      <wait from="2" flag="10"/>
      <wait from="2" flag="15"/>
    </queue>
    <queue id="1">
      <wait from="2" flag="0"/>
      <wait from="0" flag="ready"/>
      <copy piece="0..1/6" src="2:input[0]" dst="0:slot2[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <copy piece="1/2..2/3" src="2:input[0]" dst="0:slot3[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <wait from="2" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="2" flag="16"/>
      <copy piece="1/2..2/3" src="0:slot1[0]" dst="2:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <wait from="2" flag="2"/>
      <signal to="0" flag="1"/>
      <wait from="2" flag="17"/>
      <copy piece="0..1/6" src="0:slot3[0]" dst="2:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <signal to="0" flag="0"/>
      <signal to="2" flag="20"/>
    </queue>
    <queue id="2">
      <wait from="2" flag="3"/>
      <wait from="1" flag="ready"/>
      <copy piece="1/6..1/3" src="2:input[0]" dst="1:slot2[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <copy piece="2/3..5/6" src="2:input[0]" dst="1:slot3[0]" layer="1" line="allreduce/mesh-concur:1"/>
      <wait from="2" flag="4"/>
      <signal to="1" flag="0"/>
      <wait from="2" flag="18"/>
      <copy piece="2/3..5/6" src="1:slot1[0]" dst="2:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <wait from="2" flag="5"/>
      <signal to="1" flag="1"/>
      <wait from="2" flag="19"/>
      <copy piece="1/6..1/3" src="1:slot3[0]" dst="2:output[0]" layer="1" line="allreduce/mesh-concur:2"/>
      <signal to="1" flag="0"/>
      <signal to="2" flag="21"/>
    </queue>
    <queue id="3">
      <wait from="2" flag="6"/>
      <wait from="0" flag="0"/>
      <signal to="2" flag="7"/>
      <wait from="0" flag="1"/>
      <signal to="2" flag="8"/>
      <wait from="0" flag="0"/>
      <signal to="2" flag="16"/>
      <wait from="0" flag="1"/>
      <signal to="2" flag="17"/>
      <wait from="0" flag="0"/>
      <signal to="2" flag="9"/>
      <signal to="2" flag="10"/>
    </queue>
    <queue id="4">
      <wait from="2" flag="11"/>
      <wait from="1" flag="0"/>
      <signal to="2" flag="12"/>
      <wait from="1" flag="1"/>
      <signal to="2" flag="13"/>
      <wait from="1" flag="0"/>
      <signal to="2" flag="18"/>
      <wait from="1" flag="1"/>
      <signal to="2" flag="19"/>
      <wait from="1" flag="0"/>
      <signal to="2" flag="14"/>
      <signal to="2" flag="15"/>
    </queue>
  </rank>
</plan>

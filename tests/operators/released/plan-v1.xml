<plan format="hcclang-plan" version="1" name="allreduce/ring" target="aicpu" origin="compiled" counts="any" grain="3">
  <collective kind="allreduce" ranks="3"/>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="1" width="1/3"/>
    <slot id="1" kind="scratch" blocks="1" width="1/3"/>
    <slot id="2" kind="scratch" blocks="1" width="1/3"/>
    <queue id="0">
      <signal to="2" flag="ready"/>
      <signal to="0" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="1/3..2/3" src="0:slot0[0]" dst="0:output[0]" line="allreduce/ring:1"/>
      <reduce piece="1/3..2/3" src="0:input[0]" dst="0:output[0]" line="allreduce/ring:1"/>
      <signal to="0" flag="1"/>
      <wait from="2" flag="1"/>
      <copy piece="0..1/3" src="0:slot1[0]" dst="0:output[0]" line="allreduce/ring:2"/>
      <reduce piece="0..1/3" src="0:input[0]" dst="0:output[0]" line="allreduce/ring:2"/>
      <signal to="0" flag="2"/>
      <wait from="2" flag="2"/>
      <copy piece="2/3..1" src="0:slot2[0]" dst="0:output[0]" line="allreduce/ring:3"/>
      <signal to="0" flag="3"/>
      <wait from="2" flag="3"/>
      <copy piece="1/3..2/3" src="0:slot0[0]" dst="0:output[0]" line="allreduce/ring:4"/>
      <wait from="0" flag="4"/>
    </queue>
    <queue id="1">
      <wait from="0" flag="0"/>
      <wait from="1" flag="ready"/>
      <copy piece="2/3..1" src="0:input[0]" dst="1:slot0[0]" line="allreduce/ring:1"/>
      <signal to="1" flag="0"/>
      <wait from="0" flag="1"/>
      <copy piece="1/3..2/3" src="0:output[0]" dst="1:slot1[0]" line="allreduce/ring:2"/>
      <signal to="1" flag="1"/>
      <wait from="0" flag="2"/>
      <copy piece="0..1/3" src="0:output[0]" dst="1:slot2[0]" line="allreduce/ring:3"/>
      <signal to="1" flag="2"/>
      <wait from="0" flag="3"/>
      <copy piece="2/3..1" src="0:output[0]" dst="1:slot0[0]" line="allreduce/ring:4"/>
      <signal to="1" flag="3"/>
      <signal to="0" flag="4"/>
    </queue>
  </rank>
  <rank id="1">
    <slot id="0" kind="scratch" blocks="1" width="1/3"/>
    <slot id="1" kind="scratch" blocks="1" width="1/3"/>
    <slot id="2" kind="scratch" blocks="1" width="1/3"/>
    <queue id="0">
      <signal to="0" flag="ready"/>
      <signal to="1" flag="0"/>
      <wait from="0" flag="0"/>
      <copy piece="2/3..1" src="1:slot0[0]" dst="1:output[0]" line="allreduce/ring:1"/>
      <reduce piece="2/3..1" src="1:input[0]" dst="1:output[0]" line="allreduce/ring:1"/>
      <signal to="1" flag="1"/>
      <wait from="0" flag="1"/>
      <copy piece="1/3..2/3" src="1:slot1[0]" dst="1:output[0]" line="allreduce/ring:2"/>
      <reduce piece="1/3..2/3" src="1:input[0]" dst="1:output[0]" line="allreduce/ring:2"/>
      <signal to="1" flag="2"/>
      <wait from="0" flag="2"/>
      <copy piece="0..1/3" src="1:slot2[0]" dst="1:output[0]" line="allreduce/ring:3"/>
      <signal to="1" flag="3"/>
      <wait from="0" flag="3"/>
      <copy piece="2/3..1" src="1:slot0[0]" dst="1:output[0]" line="allreduce/ring:4"/>
      <wait from="1" flag="4"/>
    </queue>
    <queue id="1">
      <wait from="1" flag="0"/>
      <wait from="2" flag="ready"/>
      <copy piece="0..1/3" src="1:input[0]" dst="2:slot0[0]" line="allreduce/ring:1"/>
      <signal to="2" flag="0"/>
      <wait from="1" flag="1"/>
      <copy piece="2/3..1" src="1:output[0]" dst="2:slot1[0]" line="allreduce/ring:2"/>
      <signal to="2" flag="1"/>
      <wait from="1" flag="2"/>
      <copy piece="1/3..2/3" src="1:output[0]" dst="2:slot2[0]" line="allreduce/ring:3"/>
      <signal to="2" flag="2"/>
      <wait from="1" flag="3"/>
      <copy piece="0..1/3" src="1:output[0]" dst="2:slot0[0]" line="allreduce/ring:4"/>
      <signal to="2" flag="3"/>
      <signal to="1" flag="4"/>
    </queue>
  </rank>
  <rank id="2">
    <slot id="0" kind="scratch" blocks="1" width="1/3"/>
    <slot id="1" kind="scratch" blocks="1" width="1/3"/>
    <slot id="2" kind="scratch" blocks="1" width="1/3"/>
    <queue id="0">
      <signal to="1" flag="ready"/>
      <signal to="2" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="0..1/3" src="2:slot0[0]" dst="2:output[0]" line="allreduce/ring:1"/>
      <reduce piece="0..1/3" src="2:input[0]" dst="2:output[0]" line="allreduce/ring:1"/>
      <signal to="2" flag="1"/>
      <wait from="1" flag="1"/>
      <copy piece="2/3..1" src="2:slot1[0]" dst="2:output[0]" line="allreduce/ring:2"/>
      <reduce piece="2/3..1" src="2:input[0]" dst="2:output[0]" line="allreduce/ring:2"/>
      <signal to="2" flag="2"/>
      <wait from="1" flag="2"/>
      <copy piece="1/3..2/3" src="2:slot2[0]" dst="2:output[0]" line="allreduce/ring:3"/>
      <signal to="2" flag="3"/>
      <wait from="1" flag="3"/>
      <copy piece="0..1/3" src="2:slot0[0]" dst="2:output[0]" line="allreduce/ring:4"/>
      <wait from="2" flag="4"/>
    </queue>
    <queue id="1">
      <wait from="2" flag="0"/>
      <wait from="0" flag="ready"/>
      <copy piece="1/3..2/3" src="2:input[0]" dst="0:slot0[0]" line="allreduce/ring:1"/>
      <signal to="0" flag="0"/>
      <wait from="2" flag="1"/>
      <copy piece="0..1/3" src="2:output[0]" dst="0:slot1[0]" line="allreduce/ring:2"/>
      <signal to="0" flag="1"/>
      <wait from="2" flag="2"/>
      <copy piece="2/3..1" src="2:output[0]" dst="0:slot2[0]" line="allreduce/ring:3"/>
      <signal to="0" flag="2"/>
      <wait from="2" flag="3"/>
      <copy piece="1/3..2/3" src="2:output[0]" dst="0:slot0[0]" line="allreduce/ring:4"/>
      <signal to="0" flag="3"/>
      <signal to="2" flag="4"/>
    </queue>
  </rank>
</plan>

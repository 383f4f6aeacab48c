<plan format="hcclang-plan" version="4" name="reducescatter-4" target="aicpu" origin="compiled" counts="any" grain="2">
  <collective kind="reducescatter" ranks="4"/>
  <symmetry parts="1">
    <axis id="0" stride="2" length="2"/>
  </symmetry>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="4" width="1" tenant="1" axes="0"/>
    <slot id="1" kind="scratch" blocks="4" width="1" axes="0"/>
    <queue id="0">
      <copy piece="0..1" blocks="4" src="0:input[0]" dst="0:slot0[0]"/>
      <signal to="1" flag="ready"/>
      <wait from="1" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="2" flag="ready"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="0"/>
      <reduce piece="0..1" blocks="2" src="0:slot0[2]" dst="2:slot0[2]"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="1"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <reduce piece="0..1" src="0:slot0[1]" dst="1:slot0[1]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <copy piece="0..1" src="0:slot0[0]" dst="0:output[0]"/>
    </queue>
  </rank>
  <rank id="1">
    <slot id="0" kind="scratch" blocks="4" width="1" tenant="1" axes="0"/>
    <slot id="1" kind="scratch" blocks="4" width="1" axes="0"/>
    <queue id="0">
      <copy piece="0..1" blocks="4" src="1:input[0]" dst="1:slot0[0]"/>
      <signal to="0" flag="ready"/>
      <wait from="0" flag="ready"/>
      <signal to="3" flag="ready"/>
      <wait from="3" flag="ready"/>
      <signal to="3" flag="0"/>
      <wait from="3" flag="0"/>
      <reduce piece="0..1" blocks="2" src="1:slot0[2]" dst="3:slot0[2]"/>
      <signal to="3" flag="1"/>
      <wait from="3" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="0"/>
      <reduce piece="0..1" src="1:slot0[0]" dst="0:slot0[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="1"/>
      <copy piece="0..1" src="1:slot0[1]" dst="1:output[0]"/>
    </queue>
  </rank>
</plan>

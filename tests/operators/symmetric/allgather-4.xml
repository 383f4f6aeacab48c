<plan format="hcclang-plan" version="4" name="allgather-4" target="aicpu" origin="compiled" counts="any" grain="2">
  <collective kind="allgather" ranks="4"/>
  <symmetry parts="1">
    <axis id="0" stride="1" length="2"/>
    <axis id="1" stride="2" length="2"/>
  </symmetry>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="4" width="1" tenant="1" axes="0 1"/>
    <slot id="1" kind="scratch" blocks="4" width="1" axes="0 1"/>
    <queue id="0">
      <copy piece="0..1" src="0:input[0]" dst="0:slot0[0]"/>
      <signal to="1" flag="ready"/>
      <wait from="1" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="2" flag="ready"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="0..1" src="1:slot0[1]" dst="0:slot0[1]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="0..1" blocks="2" src="0:slot0[0]" dst="2:slot0[0]"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
    </queue>
    <queue id="1">
      <wait from="0" flag="0"/>
      <copy piece="0..1" blocks="4" src="0:slot0[0]" dst="0:output[0]"/>
      <signal to="0" flag="1"/>
    </queue>
  </rank>
</plan>
